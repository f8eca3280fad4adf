// Every model's cost, and the lanes that follow from it. Like the rest of this folder, it has no
// thread, lock or clock.
#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/channel/messages.h"
#include "server/config/config.h"
#include "server/schedule/cost_model.h"

namespace laneway {

struct Route {
  std::size_t lane = 0;
  std::optional<std::size_t> moved_from;  // The lane that was asked for, if max_cost refused it.
};

class Costs {
 public:
  // Begins from the report's warm-ups. `config` must outlive it.
  Costs(const Config& config, const WorkerReport& report);

  // Begins again for one model, or for one that is new at the end of the configuration.
  void Reset(std::size_t model, const ModelReport& loaded);

  void Record(std::size_t lane, std::size_t model, std::uint64_t bytes, Duration time,
              bool contended);
  [[nodiscard]] const CostModel& in(std::size_t lane, std::size_t model) const {
    return models_[model].lanes[lane];
  }
  // The least that any lane expects, since a lane with fewer SMs is slower. Lanes after the one
  // that last ran such a message do not count: they are no faster, and may be out of date.
  [[nodiscard]] std::optional<Duration> Expect(std::size_t model, std::uint64_t bytes) const;

  // The first lane from `asked` on whose max_cost allows the message. With none asked for, the
  // first lane that suits its cost, or the last until a message as large has been measured there.
  // A size that has been moved down comes back only once it is well within the limit.
  Route Place(std::size_t model, std::uint64_t bytes, std::optional<std::size_t> asked);

  // For the model's latest message, or its warm-up before there is one.
  [[nodiscard]] Duration latest_cost(std::size_t model) const;
  [[nodiscard]] std::size_t latest_lane(std::size_t model) const { return models_[model].lane; }

  // If the model's smallest message is over its lane's max_cost.
  [[nodiscard]] std::optional<std::string> Warning(std::size_t model) const;

 private:
  struct Model {
    std::vector<CostModel> lanes;
    std::map<int, std::bitset<kMaxLanes>> over;  // By size class: the limits that it has passed.
    std::map<int, std::size_t> ran_in;           // By size class: the lane of its latest batch.
    std::uint64_t bytes = 0;
    std::size_t lane = 0;
  };

  [[nodiscard]] std::optional<Duration> LimitOf(std::size_t lane, bool asked) const;

  const Config& config_;
  std::vector<Model> models_;
};

}  // namespace laneway
