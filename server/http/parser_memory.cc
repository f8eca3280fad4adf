#include "server/http/parser_memory.h"

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/lanes/message.h"

namespace laneway::http {
namespace {

// The text twice, four bytes of index for each of its bytes, and room for its strings.
constexpr std::uint64_t kMemoryPerJsonByte = 8;

// Parsers get half of connections.memory. Connections are closed at three quarters, and the
// tensors that are being read need room below that.
std::uint64_t MaxJsonBytes(const Config& config) {
  return config.service.connections.MemoryFor(config.max_message) / 2 / kMemoryPerJsonByte;
}

}  // namespace

absl::Status CheckJsonSize(std::uint64_t json_bytes, const Config& config) {
  if (json_bytes <= MaxJsonBytes(config)) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      Cat("the request has over ", FormatBytes(MaxJsonBytes(config)),
          " of JSON, a sixteenth of connections.memory; binary tensors take less room"));
}

absl::StatusOr<std::shared_ptr<void>> ParserMemory::Reserve(std::uint64_t json_bytes,
                                                            Responder& client) {
  if (json_bytes <= kMaxInlineCopy) return nullptr;
  LANEWAY_RETURN_IF_ERROR(CheckJsonSize(json_bytes, config_));
  // Each lane parses one text at a time, so these add at most a quarter to the share.
  if (json_bytes <= MaxJsonBytes(config_) / 4 / config_.lanes.size()) {
    return client.Charge(kMemoryPerJsonByte * json_bytes);
  }
  {
    const MutexLock lock(mutex_);
    const std::uint64_t ticket = next_ticket_++;
    while (ticket != next_served_ || reserved_json_bytes_ + json_bytes > MaxJsonBytes(config_)) {
      changed_.wait(mutex_);
    }
    ++next_served_;
    reserved_json_bytes_ += json_bytes;
    changed_.notify_all();
  }
  return std::shared_ptr<void>(
      nullptr, [this, json_bytes, charge = client.Charge(kMemoryPerJsonByte * json_bytes)](void*) {
        const MutexLock lock(mutex_);
        reserved_json_bytes_ -= json_bytes;
        changed_.notify_all();
      });
}

}  // namespace laneway::http
