// The memory that the front end shares with one worker process.
//
// It has a mailbox and slots for each lane's execution context. The front end fills a free one and
// pushes its number on `submitted`; the worker runs it, and pushes the number on `completed`. In
// between, only the worker touches it.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/base/mapped_file.h"
#include "core/base/process.h"
#include "core/ipc/disturbances.h"
#include "core/ipc/doorbell.h"
#include "core/tensor/tensor.h"

namespace laneway {

// One batch computes while the next uploads, or in the first lane computes too. More would only put
// work beyond cancellation's reach.
inline constexpr std::uint32_t kSlotsPerContext = 2;
inline constexpr std::uint64_t kTensorAlignment = 256;
inline constexpr Duration kHeartbeatPeriod = std::chrono::milliseconds(100);

constexpr std::uint64_t AlignUp(std::uint64_t bytes, std::uint64_t alignment = kTensorAlignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

// Where a tensor lies in a slot's input or output area.
struct TensorPlace {
  [[nodiscard]] ShapeView shape() const { return {dims.data(), rank}; }
  void SetShape(ShapeView shape) {
    rank = shape.size();
    std::copy(shape.begin(), shape.end(), dims.begin());
  }

  std::uint64_t offset;
  std::uint64_t bytes;
  std::uint64_t rank;
  std::array<std::int64_t, kMaxRank> dims;
  std::uint64_t absent;  // Nonzero for an optional tensor that is left out. It has no bytes.
};

// Where on the device a lane runs. Every mode has the usual placement. `auto` prepares the other
// for a lane with no gpu_share: the first lane's is apart from all later lanes, and a later lane's
// is the whole device. Such a later lane also gets a clamp, if its usual placement is a fence.
enum class Placement : std::uint8_t { kUsual, kOther, kClamp };

struct BatchSetting {
  Placement placement = Placement::kUsual;
  float least_open = 1;  // The share of its time that gates leave the batch. At 1 it never pauses.
  Duration piece{};      // What longer operators are cut to. At 0 they stay whole.
};

struct DeviceTimes {
  [[nodiscard]] Duration running() const { return compute - paused; }

  Duration compute{};
  Duration paused{};           // The part of that spent at gates.
  Duration longest_stretch{};  // Without a gate; 0 in a mode that has none.
  Duration moving{};           // The part in which kernels moved its tensors from and to the host.
  std::uint32_t cut_operators = 0;
};

// A model that streams answers a message in steps, each of which is a batch of its own.
enum class Step : std::uint8_t {
  kBegin,   // Runs the inputs. It is the only step of any other model.
  kResume,  // Makes the next part of a generation. It has no inputs.
  kStop,    // Ends a generation early.
};

inline constexpr std::size_t kMaxParameterBytes = std::size_t{16} << 10U;

// Inputs lie in the order declared, each at the next aligned offset.
struct alignas(64) BatchRequest {
  std::uint64_t serial;  // The result repeats it, so that an old result cannot pass for a new one.
  std::uint32_t model;
  std::uint32_t messages;
  BatchSetting setting;
  Step step;
  std::uint32_t parameter_bytes;
  std::uint64_t generation;  // Tells the generations of one lane apart.
  std::array<TensorPlace, kMaxTensors> inputs;
  // A JSON object, if there are any. A model that was written for Triton gets an array instead,
  // which may be cut short: that object, and then [rows, id] for each message. One alone has 0
  // rows.
  std::array<char, kMaxParameterBytes> parameters;
};

// The shapes of one model that a lane has captured since the model was loaded.
struct GraphCacheCounts {
  std::int32_t captured = 0;
  std::int32_t failed = 0;
};

inline constexpr std::uint32_t kNoPartYet = 2;

struct alignas(64) BatchResult {
  std::uint64_t serial;
  absl::StatusCode code;
  // Nonzero if the generation can be resumed. The outputs are one part, unless it is kNoPartYet.
  std::uint32_t more;
  std::uint32_t own_process_uses_gpu;
  TimePoint started;  // When the device was free to begin it.
  TimePoint finished;
  DeviceTimes times;
  Duration graph_alone;  // What its graph takes with no other lane at work; 0 if it ran eagerly.
  GraphCacheCounts graph_cache;
  std::array<TensorPlace, kMaxTensors> outputs;
  // With an OK code, it is why a capture failed, if graph_cache counts any that did.
  std::array<char, 1024> error;
};

// Slot numbers from one writer to one reader. It cannot overflow, since it holds every slot.
class alignas(64) SlotRing {
 public:
  void Push(std::uint32_t slot) {
    const std::uint32_t at = written_.load(std::memory_order_relaxed);
    entries_.at(at % kSlotsPerContext).store(slot, std::memory_order_relaxed);
    written_.store(at + 1);
  }

  // A reader keeps its own cursor, which starts here.
  [[nodiscard]] std::uint32_t written() const { return written_.load(); }

  std::optional<std::uint32_t> Pop(std::uint32_t& cursor) const {
    if (cursor == written()) return std::nullopt;
    return entries_.at(cursor++ % kSlotsPerContext).load(std::memory_order_relaxed);
  }

 private:
  std::atomic<std::uint32_t> written_;
  std::array<std::atomic<std::uint32_t>, kSlotsPerContext> entries_;
};

struct LaneMailbox {
  SlotRing submitted;
  SlotRing completed;
  Doorbell bell;  // Wakes the worker's thread for this lane.
  std::array<BatchRequest, kSlotsPerContext> requests;
  std::array<BatchResult, kSlotsPerContext> results;
};

struct ChannelHeader {
  Doorbell bell;  // Wakes the front end.
  Disturbances disturbances;
  std::atomic<std::uint64_t> device_memory_used;
  std::atomic<std::uint32_t> device_open;  // 1 once the worker has its device.
  std::atomic<std::uint32_t> loading;      // 1 + the model that it loads or prepares; else 0.
  std::atomic<std::uint32_t> others;       // Processes that take turns with it on the GPU.
  std::atomic<std::uint32_t> heartbeat;    // Rises every kHeartbeatPeriod, whatever its lanes do.
  // The rest says how it ended. Read it once the worker has closed its socket.
  std::array<char, 512> exit_reason;        // Why it ended itself.
  std::atomic<std::int32_t> fatal_signal;   // The signal that it crashed with; else 0.
  std::atomic<std::uint32_t> crashed_lane;  // 1 + the lane whose thread got that signal; else 0.
};

// A view of one slot.
struct Slot {
  BatchRequest& request;
  BatchResult& result;
  std::span<std::byte> inputs;
  std::span<std::byte> outputs;
};

class Channel {
 public:
  // Each slot holds tensors of `slot_bytes` in all, each way. Pages cost memory once touched.
  static absl::StatusOr<Channel> Create(std::size_t lanes, std::uint64_t slot_bytes);
  // Maps the channel that the other side created with the same arguments.
  static absl::StatusOr<Channel> Attach(Fd fd, std::size_t lanes, std::uint64_t slot_bytes);

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] std::uint64_t slot_bytes() const { return slot_bytes_; }
  [[nodiscard]] ChannelHeader& header() const;
  [[nodiscard]] LaneMailbox& mailbox(std::size_t lane) const;
  [[nodiscard]] Slot slot(std::size_t lane, std::uint32_t index) const;
  // All of a lane's tensors. Page-aligned, for pinning.
  [[nodiscard]] std::span<std::byte> areas(std::size_t lane) const;

  // Takes all but the start of each area out of this process's resident set. Contents stay, and
  // are mapped again on the next touch. Any thread may call it at any time.
  void ShedPages() const;

 private:
  Channel(Fd fd, MappedFile memory, std::size_t lanes, std::uint64_t slot_bytes)
      : fd_(std::move(fd)), memory_(std::move(memory)), lanes_(lanes), slot_bytes_(slot_bytes) {}

  Fd fd_;
  MappedFile memory_;
  std::size_t lanes_;
  std::uint64_t slot_bytes_;
};

}  // namespace laneway
