// The shared memory through which lanes close the gates of later lanes.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/base/mapped_file.h"
#include "core/base/process.h"
#include "core/base/published.h"
#include "core/ipc/gate_page.h"

namespace laneway {

// Where a lane has work for the GPU.
struct LaneWork {
  bool operator==(const LaneWork&) const = default;

  bool in_shared_worker = false;
  bool elsewhere = false;  // In a worker of its own, the standby, or a Python model's process.
};

// There is one for the GPU. The front end owns it and alone writes claims. The worker of all lanes
// waits on its memory, and other processes on their own pages, which it keeps in step. It outlives
// every worker. Any thread may call anything.
class GateSignal {
 public:
  struct Page {
    std::shared_ptr<GatePage> memory;
    bool of_shared_worker = false;
  };

  static absl::StatusOr<GateSignal> Create();
  static absl::StatusOr<GateSignal> Attach(Fd fd);

  // Work of `lane` closes the gates of the lanes from there to `lane_count`.
  void SetWork(std::size_t lane, std::size_t lane_count, LaneWork work) const;
  // One thread at a time may call this. Work that has already begun closes a new page's gate too.
  void SetPages(std::vector<Page> pages);
  // For the worker of all lanes: while this is on, its gates are open whatever the claims.
  void HoldOpen(bool on) const;
  // Opens every gate, whatever a broken worker has written here.
  void Clear() const;

  // The lane's gate is closed while this is above 0, as a signed number. It has a bit for each more
  // urgent lane, and HoldOpen sets the sign.
  [[nodiscard]] std::atomic<std::uint32_t>& claims(std::size_t lane) const;
  // Page-aligned, for pinning.
  [[nodiscard]] std::span<std::byte> memory() const { return memory_.bytes(); }
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  static constexpr std::size_t kMaxGatedLanes = 32;  // One bit each.

  struct Processes {
    Published<std::vector<Page>> pages;
    std::array<std::atomic<LaneWork>, kMaxGatedLanes> work{};
  };

  GateSignal(Fd fd, MappedFile memory) : fd_(std::move(fd)), memory_(std::move(memory)) {}

  Fd fd_;
  MappedFile memory_;
  std::unique_ptr<Processes> processes_ = std::make_unique<Processes>();
};

}  // namespace laneway
