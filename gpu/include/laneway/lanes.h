// Isolated CUDA streams within one process. C++17; link laneway::lanes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "laneway/isolation.h"

namespace laneway {

// Everything here reports failure by throwing this.
class LanesError : public std::runtime_error {
 public:
  explicit LanesError(const std::string& text, std::optional<std::size_t> lane = std::nullopt)
      : std::runtime_error(text), lane_(lane) {}

  // The lane whose options are at fault, if any is.
  [[nodiscard]] std::optional<std::size_t> lane() const { return lane_; }

 private:
  std::optional<std::size_t> lane_;
};

struct LaneOptions {
  std::string name;
  // Enforced by clamp and fence. Unset, the lane leaves about 6% of the SMs free for each more
  // urgent lane, so the first lane may use them all.
  std::optional<Share> share;
  // Under fence, keeps the lane to the SMs that no later lane may use, in place of a share. A small
  // kernel needs that beside one that never waits for memory, whose warps would starve its own.
  bool apart = false;
};

struct LanesOptions {
  std::vector<LaneOptions> lanes = {{"fast", {}}, {"bulk", {}}};  // Most urgent first.
  Isolation isolation = Isolation::kAuto;
  int device = 0;
};

// A priority and a part of the GPU. Any thread may use it. Its streams are non-blocking, and last
// as long as the Lanes: never destroy one.
class Lane {
 public:
  // Makes the lane's context current on the calling thread while it lives. Launches need no such
  // thing; building a graph node by node does, or the nodes escape the fence. One thread at a time.
  class Scope {
   public:
    explicit Scope(const Lane& lane);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  struct State;
  explicit Lane(std::unique_ptr<State> state);
  Lane(Lane&& other) noexcept;
  ~Lane();

  // The calling thread's own stream, made on its first call.
  cudaStream_t stream();
  // Another stream in this lane. Under Isolation::kNone, there is only ever one.
  cudaStream_t NewStream();

  [[nodiscard]] const std::string& name() const;
  // The SMs that the hardware granted, which may be fewer than the share asked for.
  [[nodiscard]] int sms() const;
  // Under clamp, the most blocks that a kernel may have (see laneway/tiles.cuh); otherwise 0.
  [[nodiscard]] int grid_limit() const;
  [[nodiscard]] int stream_priority() const;

 private:
  std::unique_ptr<State> state_;
};

// Divides one GPU. Destroying it waits for the work on its streams.
class Lanes {
 public:
  // Makes `options.device` the calling thread's device.
  explicit Lanes(const LanesOptions& options = {});

  Lane& operator[](const std::string& name);
  Lane& at(std::size_t index) { return lanes_.at(index); }
  [[nodiscard]] std::size_t size() const { return lanes_.size(); }

  // The mode in force; never kAuto.
  [[nodiscard]] Isolation isolation() const { return isolation_; }
  [[nodiscard]] int device_sms() const { return device_sms_; }
  // What kAuto chose and why, and shares that were rounded or have no effect. Show these to users.
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::vector<Lane> lanes_;
  Isolation isolation_;
  int device_sms_ = 0;
  std::vector<std::string> notes_;
};

// Why this process can use no GPU (no driver, one too old, no card); nothing when it can.
std::optional<std::string> WhyNoCuda();

}  // namespace laneway
