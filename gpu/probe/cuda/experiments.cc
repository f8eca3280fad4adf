#include "gpu/probe/experiments.h"

#include <optional>

#include "gpu/lanes/green.h"
#include "gpu/probe/cuda/work.h"

namespace laneway::probe {
namespace {

// A fast lane and a bulk lane under one mode.
struct TwoLanes {
  TwoLanes(int device, Isolation mode, std::optional<Share> share = std::nullopt)
      : lanes({.lanes = {{"fast", {}}, {"bulk", share}}, .isolation = mode, .device = device}),
        fast(lanes.at(0), device),
        bulk(lanes.at(1), device) {}

  Lanes lanes;
  Work fast;
  Work bulk;
};

class CudaExperiments {
 public:
  explicit CudaExperiments(int device) : device_(device) {}

  nlohmann::json Answer(const Question& question) {
    if (const std::unique_ptr<Load> last = std::move(load_)) last->Stop();
    if (const auto reason = WhyNoCuda()) throw LanesError(*reason);
    switch (question.topic) {
      case Topic::kFenceSms:
        return SmSplit::Make(device_)->layout().group_sms;
      case Topic::kSpread:
        return MeasureSpread(question);
      case Topic::kTrial:
        return TryMode(ParseIsolation(question.mode).value());
      case Topic::kStreams:
        return SlowdownBesideAStream();
      case Topic::kNarrow:
        return plain().fast.TimeNarrow();
      case Topic::kCheap:
        return plain().fast.TimeCheap();
      case Topic::kLoadNarrow:
        load_ = std::make_unique<Load>(plain().bulk, &Work::Narrow);
        return nullptr;
      case Topic::kLoadHeavy:
        load_ = std::make_unique<Load>(plain().bulk, &Work::Heavy);
        return nullptr;
      default:
        return nullptr;
    }
  }

 private:
  TwoLanes& plain() { return plain_ ? *plain_ : plain_.emplace(device_, Isolation::kStreams); }

  [[nodiscard]] Spread MeasureSpread(const Question& question) const {
    const auto share = question.sms > 0 ? std::optional(Share::Sms(question.sms)) : std::nullopt;
    return TwoLanes(device_, ParseIsolation(question.mode).value(), share).bulk.MeasureSpread();
  }

  [[nodiscard]] Trial TryMode(Isolation mode) const {
    TwoLanes two(device_, mode);
    Load load(two.bulk, &Work::Heavy);
    const Latency latency = two.fast.TimeCheap();
    load.Stop();
    return {latency, two.bulk.HasPaused()};
  }

  double SlowdownBesideAStream() {
    const double alone = plain().fast.TimeNarrow();
    Load load(plain().bulk, &Work::Narrow);
    const double beside = plain().fast.TimeNarrow();
    load.Stop();
    return beside / alone;
  }

  int device_;
  std::optional<TwoLanes> plain_;
  std::unique_ptr<Load> load_;  // In `plain_`.
};

}  // namespace

Experiments OpenExperiments(int device) {
  return [experiments = std::make_shared<CudaExperiments>(device)](const Question& question) {
    return experiments->Answer(question);
  };
}

}  // namespace laneway::probe
