// What the launch gates' library offers to Laneway's other parts. The library sees every kernel and
// graph launch of its process through CUPTI, and puts a gate before those that need one.
#pragma once

#include <atomic>
#include <cstdint>

struct CUstream_st;

namespace laneway {

// How a worker's thread has its launches gated, while it runs a later lane's work.
struct ThreadGate {
  std::uint32_t lane = 0;
  // Puts the worker's own kind of gate on the stream. Null if the thread only makes graphs.
  void (*pass)(void* owner, CUstream_st* stream) = nullptr;
  void* owner = nullptr;
  const std::atomic<std::uint32_t>* claims = nullptr;  // That gate is closed while above 0.
  std::int64_t piece_ns = 0;                           // 0 if operators stay whole.
  int fenced_sms = 0;                                  // 0 on the whole device.
  std::uint32_t cut_operators = 0;                     // The library counts them here.
};

// Is told, on the calling thread, of each driver call that stalls every stream: see stalls.h.
class StallWatcher {
 public:
  virtual ~StallWatcher() = default;

  virtual void BeforeStall() = 0;
  virtual void AfterStall() = 0;
};

#pragma GCC visibility push(default)
extern "C" {

// Begins to see launches. Returns null, or why it cannot.
const char* LanewayWatchLaunches();
bool LanewayWatchesLaunches();
// Lets operators be cut in the PyTorch that this process has loaded, if any. Returns null, or why
// only its matrix products will be.
const char* LanewayCutTorchOperators();
// `gate` is in force for the calling thread until the next call, which may pass null.
void LanewayGateThisThread(ThreadGate* gate);
// `watcher` is told until the next call, which may pass null, provided that launches are seen.
void LanewayWatchStalls(StallWatcher* watcher);
// Waits for the stream on which the calling thread last launched, if that launch was seen.
void LanewayDrainThisThread();

// For a Python model's process: what it launches from now on is work of this lane.
void LanewaySetLane(std::uint32_t lane);
// The process is not paused while `keeps_waiting(lane)` says that it has a more urgent lane's batch
// to run next. Another thread calls that.
void LanewayRunOnWhile(bool (*keeps_waiting)(std::uint32_t lane));
// Whether the process has initialised CUDA.
bool LanewayUsesCuda();

// For what cuts operators. OperatorScope is the way to call the last two.
std::int64_t LanewayPieceNanoseconds();
std::int64_t LanewayBeginOperator(std::uint64_t key, double guess_ns, double joining_ns);
void LanewayEndOperator(bool was_cut);
// The library that cuts PyTorch's operators defines this one.
bool LanewayTorchIsDeterministic();
}
#pragma GCC visibility pop

inline std::uint64_t MixKey(std::uint64_t key, std::uint64_t value) {
  const std::uint64_t mixed = (key ^ value) * 0x9E3779B97F4A7C15U;
  return mixed ^ (mixed >> 29U);
}

inline std::int64_t DivideRoundingUp(std::int64_t count, std::int64_t each) {
  return (count + each - 1) / each;
}

// A guess at the time of some work, on a card as fast as an H100. Timings soon replace it.
inline double GuessNanoseconds(double operations, double bytes) {
  return (operations / 650e3) + (bytes / 3e3);
}

// Whether an operator could be long enough to cut, even if the guess is far too low.
inline bool MayBeLong(double guess_ns) {
  const std::int64_t piece_ns = LanewayPieceNanoseconds();
  return piece_ns != 0 && 8 * guess_ns > static_cast<double>(piece_ns);
}

// Lasts while one operator is launched, and times it. Operators within it stay whole.
class OperatorScope {
 public:
  // Operators of one `key` take the same time. `joining_ns` is what it costs to join its pieces.
  OperatorScope(std::uint64_t key, double guess_ns, double joining_ns = 0)
      : pieces_(LanewayBeginOperator(key, guess_ns, joining_ns)) {}
  OperatorScope(const OperatorScope&) = delete;
  OperatorScope& operator=(const OperatorScope&) = delete;
  ~OperatorScope() { LanewayEndOperator(was_cut_); }

  // How many it should be cut into. 1 if it is short enough.
  [[nodiscard]] std::int64_t pieces() const { return pieces_; }
  void MarkCut() { was_cut_ = true; }

 private:
  std::int64_t pieces_;
  bool was_cut_ = false;
};

}  // namespace laneway
