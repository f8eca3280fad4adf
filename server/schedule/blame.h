// Decides which model keeps killing workers. There is no thread, lock or clock here.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/clock.h"

namespace laneway {

// A model that was running, or loading, when a worker was lost.
struct Suspect {
  std::size_t model = 0;
  std::uint64_t batches = 0;  // That it has ever completed.
};

// A GPU fault reaches every lane, and does not say whose it was. Of several suspects, the one that
// has completed the fewest batches takes the strike. That is a guess, so a model taken out on it
// comes back if workers go on dying without it.
class Blame {
 public:
  static constexpr std::size_t kStrikes = 3;
  // Longer if the model has completed nothing since: a hang takes its whole limit to show.
  static constexpr Duration kRemembered = std::chrono::minutes(10);

  struct Verdict {
    std::optional<std::size_t> out;    // To take out of service.
    std::vector<std::size_t> cleared;  // To put back.
  };

  Verdict Record(std::span<const Suspect> suspects, TimePoint now);
  // The number now stands for another model.
  void Forget(std::size_t model);

 private:
  struct Strike {
    TimePoint at;
    std::uint64_t batches = 0;
    bool sure = false;
  };

  std::map<std::size_t, std::deque<Strike>> strikes_;
  std::map<std::size_t, TimePoint> out_on_a_guess_;
};

}  // namespace laneway
