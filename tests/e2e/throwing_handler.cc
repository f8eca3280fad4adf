// A C++ handler that throws where and what its options say. Otherwise y = x reversed, by way of the
// lane's memory.
#include <algorithm>
#include <vector>

#include "laneway/allocator.hpp"
#include "laneway/handler.hpp"

namespace {

class Throwing : public laneway::Handler {
 public:
  explicit Throwing(laneway::Setup& setup)
      : step_(setup.options.Choice("step", "never", {"never", "load", "instantiate"})),
        kind_(setup.options.Choice("kind", "standard", {"standard", "memory", "other"})),
        scratch_bytes_(setup.options.Int("scratch_bytes", 1, 1)) {
    setup.RequireDevice(setup.options.Bool("gpu_only", false) ? LANEWAY_CUDA : LANEWAY_CPU);
    ThrowIn("load");
    setup.model.Input("x", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
    setup.model.Output("y", LANEWAY_INT32, {LANEWAY_ANY_SIZE});
  }

  [[nodiscard]] std::unique_ptr<laneway::LaneState> Instantiate(
      const LanewayLane& /*lane*/) const override {
    ThrowIn("instantiate");
    return nullptr;
  }

  void Enqueue(const laneway::Batch& batch) const override {
    const laneway::Scratch<std::byte> scratch = laneway::MakeScratch(batch.lane(), scratch_bytes_);
    const int* x = batch.input(0).data<int>();
    const std::vector<int, laneway::LaneAllocator<int>> copy(
        x, x + batch.input(0).count(), laneway::LaneAllocator<int>(batch.lane()));
    std::ranges::reverse_copy(copy, batch.output(0).data<int>());
  }

 private:
  void ThrowIn(const std::string& step) const {
    if (step != step_) return;
    if (kind_ == "memory") throw std::bad_alloc();
    if (kind_ == "other") throw 7;
    throw std::runtime_error("thrown in " + step);
  }

  std::string step_;
  std::string kind_;
  std::size_t scratch_bytes_;
};

}  // namespace

LANEWAY_HANDLER(Throwing)
