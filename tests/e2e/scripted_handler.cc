// A CPU handler whose input tells it how to behave, so that tests need no timing. y = x + 1;
// `batch` is the rows that ran together, and `seen` the rows that the model had run before.
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include "laneway/handler.hpp"

namespace {

enum Script : std::int8_t {
  kHold = -1,  // Writes its pid to FOLDER/held, and waits for FOLDER/release.
  kThrow = -2,
  kRefuse = -3,
  kCrash = -4,
  kOverrun = -5,  // Claims more output than its bounds.
  kFlag = -6,     // Refuses as a kernel would.
  kSlow = -7,     // Takes a quarter of a second.
  kSlowThrow = -8,
};

class Scripted : public laneway::Handler {
 public:
  explicit Scripted(laneway::Setup& setup) : folder_(setup.options.String("folder", ".")) {
    if (setup.options.Bool("hold_load", false)) Hold();
    setup.model.Input("x", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    for (const char* name : {"y", "batch", "seen"}) {
      setup.model.Output(name, LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    }
    setup.model.RowsIndependent();
    setup.model.Refusal("scripted flag");
  }

  void Enqueue(const laneway::Batch& batch) const override {
    const auto rows = static_cast<int>(batch.input(0).count());
    for (int row = 0; row < rows; ++row) {
      const int x = batch.input(0).data<int>()[row];
      if (x == kHold) Hold();
      if (x == kSlow || x == kSlowThrow)
        std::this_thread::sleep_for(std::chrono::milliseconds(250));
      if (x == kThrow || x == kSlowThrow) throw std::runtime_error("scripted\nfailure");
      if (x == kRefuse) throw laneway::HandlerError(LANEWAY_INVALID, "scripted refusal");
      if (x == kFlag) *batch.refused() = 1;
      if (x == kCrash) std::abort();
      if (x == kOverrun) ++batch.output(0).actual()->shape.dims[0];
      batch.output(0).data<int>()[row] = x + 1;
      batch.output(1).data<int>()[row] = rows;
      batch.output(2).data<int>()[row] = seen_++;
    }
  }

 private:
  void Hold() const {
    std::ofstream(folder_ / "held") << getpid();
    for (int i = 0; i < 150'000 && !std::filesystem::exists(folder_ / "release"); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  std::filesystem::path folder_;
  mutable std::atomic<int> seen_ = 0;
};

}  // namespace

LANEWAY_HANDLER(Scripted)
