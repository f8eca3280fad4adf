// Where large requests wait to be parsed.
#pragma once

#include <absl/status/status.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

#include "server/config/config.h"
#include "server/pool/task_thread.h"

namespace google::protobuf::io {
class ZeroCopyInputStream;
}

namespace laneway {

// The model_name of a serialised ModelInferRequest, found without reading its tensors. Empty if it
// is not among the first fields, where every protobuf library puts it.
std::string PeekModelName(google::protobuf::io::ZeroCopyInputStream& wire);

// One lane's parsing thread, so that another lane's requests never hold this one's up.
class Intake {
 public:
  explicit Intake(const LaneConfig& lane) : lane_(lane), thread_("parse-" + lane.name) {}

  // Runs `parse` later. UNAVAILABLE if the lane's queue.bytes of requests already wait here.
  absl::Status Post(std::uint64_t bytes, std::function<void()> parse);

 private:
  const LaneConfig& lane_;
  std::atomic<std::uint64_t> bytes_ = 0;
  TaskThread thread_;
};

}  // namespace laneway
