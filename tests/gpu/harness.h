// Runs one model in this process, through the worker's own code: its device, graphs and copies.
#pragma once

#include <absl/status/statusor.h>

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/clock.h"
#include "core/ipc/channel.h"
#include "core/ipc/messages.h"
#include "core/tensor/model_spec.h"
#include "laneway/isolation.h"

namespace laneway::test {

struct HostTensor {
  template <typename T>
  static HostTensor Of(Shape shape, const std::vector<T>& values) {
    return {std::move(shape),
            {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)}};
  }

  template <typename T>
  [[nodiscard]] std::vector<T> Values() const {
    std::vector<T> values(data.size() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), data.data(), values.size() * sizeof(T));
    return values;
  }

  Shape shape;
  std::string data;
};

// Why the cuda device cannot be used here, for GTEST_SKIP; nothing when it can.
std::optional<std::string> WhyNoGpu();

class Harness {
 public:
  struct Options {
    DeviceKind device = DeviceKind::kCpu;
    ModelSpec model;  // `handler` is a built-in handler's name, or a path.
    // The model runs in the second of two lanes, which is the one that a mode confines.
    Isolation isolation = Isolation::kStreams;
    std::optional<Share> share;
  };

  static absl::StatusOr<std::unique_ptr<Harness>> Load(const Options& options);
  virtual ~Harness() = default;

  // Takes the inputs in the order declared, and waits for the outputs.
  virtual absl::StatusOr<std::vector<HostTensor>> Run(const std::vector<HostTensor>& inputs) = 0;
  // The two halves of Run, between which another lane may be used.
  virtual absl::Status Begin(const std::vector<HostTensor>& inputs) = 0;
  virtual absl::StatusOr<std::vector<HostTensor>> AwaitNext() = 0;
  // Submits one input to each slot at once. Returns their first outputs in the order of finishing.
  virtual absl::StatusOr<std::vector<HostTensor>> RunTogether(const HostTensor& first,
                                                              const HostTensor& second) = 0;
  // For the runs from now on. With `claimed`, the lane's gate is closed throughout.
  virtual void Use(std::size_t lane, const BatchSetting& setting, bool claimed) = 0;

  // The device time of the last Run.
  [[nodiscard]] virtual Duration compute_time() const = 0;
  [[nodiscard]] virtual Duration paused_time() const = 0;
  // Its inputs, outputs, description and count of graphs.
  [[nodiscard]] virtual const ModelReport& model() const = 0;
  // Its SMs and grid limit.
  [[nodiscard]] virtual const LaneReport& lane() const = 0;
};

}  // namespace laneway::test
