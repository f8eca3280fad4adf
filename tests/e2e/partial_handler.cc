// A careless CPU handler: y is as long as x, but only its first half is written, with x's. With the
// option `shrink`, it owns up to that, and lowers y's size.
#include <cstring>

#include "laneway/handler.hpp"

namespace {

class Partial : public laneway::Handler {
 public:
  explicit Partial(laneway::Setup& setup) : shrink_(setup.options.Bool("shrink", false)) {
    setup.RequireDevice(LANEWAY_CPU);
    setup.model.Input("x", LANEWAY_UINT8, {LANEWAY_ANY_SIZE});
    setup.model.Output("y", LANEWAY_UINT8, {LANEWAY_ANY_SIZE});
  }

  void Enqueue(const laneway::Batch& batch) const override {
    const std::int64_t half = batch.input(0).count() / 2;
    std::memcpy(batch.output(0).data(), batch.input(0).data(), half);
    if (shrink_) batch.output(0).actual()->shape.dims[0] = half;
  }

 private:
  bool shrink_;
};

}  // namespace

LANEWAY_HANDLER(Partial)
