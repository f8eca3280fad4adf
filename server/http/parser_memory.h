// The share of connections.memory that parsing large texts of JSON may take.
#pragma once

#include <absl/status/statusor.h>

#include <condition_variable>
#include <cstdint>
#include <memory>

#include "core/base/mutex.h"
#include "server/config/config.h"
#include "server/http/message.h"

namespace laneway::http {

// RESOURCE_EXHAUSTED if so much JSON would need more than the whole share.
absl::Status CheckJsonSize(std::uint64_t json_bytes, const Config& config);

// Any thread may call it. It must outlive its reservations.
class ParserMemory {
 public:
  explicit ParserMemory(const Config& config) : config_(config) {}

  // The memory counts against the client's connection for as long as the result lives. It blocks,
  // in the order of arrival, while other texts leave too little of the share. A smaller text, such
  // as one image, never waits, or a heavy lane's text could hold up a cheap lane.
  absl::StatusOr<std::shared_ptr<void>> Reserve(std::uint64_t json_bytes, Responder& client);

 private:
  const Config& config_;

  Mutex mutex_;
  std::condition_variable_any changed_;
  std::uint64_t reserved_json_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t next_ticket_ ABSL_GUARDED_BY(mutex_) = 0;
  std::uint64_t next_served_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace laneway::http
