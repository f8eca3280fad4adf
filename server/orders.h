// Requests to change the models, on their way to the supervisor.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "core/process.h"

namespace laneway {

struct ModelOrder {
  enum class Kind : std::uint8_t {
    kReload,   // Reads the configuration again, and retries models that are out of service.
    kLoad,     // Reads it again, and puts the named model in service.
    kUnload,   // Takes the named model out.
    kRestore,  // Puts the named model back, as it was configured.
  };

  Kind kind = Kind::kReload;
  std::string name;  // All of a model's versions.
  // If set, it is called exactly once, on any thread, when the change is in force or has failed.
  std::function<void(const absl::Status&)> done;
};

// Any thread may call anything.
class ModelOrders {
 public:
  ModelOrders();

  // An order fails at once, as UNAVAILABLE, if many wait already or the server is stopping.
  void Post(ModelOrder order);
  std::optional<ModelOrder> Take();
  // Fails those that wait, and all later ones.
  void Close();

  // Readable while an order waits.
  [[nodiscard]] int fd() const { return waiting_.get(); }

 private:
  Fd waiting_;
  std::mutex mutex_;  // Guards the rest.
  std::deque<ModelOrder> orders_;
  bool closed_ = false;
};

}  // namespace laneway
