// How fast heavy work runs under one setting, seen through the swings of the card's clock.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "core/clock.h"

namespace laneway {

// A card that reaches its power limit runs fast for 0.1 s, and about a second later slow for 0.2 s.
// Both are larger than the differences between settings, so this is a median over longer than both.
class Pace {
 public:
  // The most that such a swing changes a batch's time.
  static constexpr double kClockSwing = 1.15;

  void Add(double seconds_per_byte, Duration time) {
    sum_ += seconds_per_byte;
    time_ += time;
    total_ += time;
    samples_.at(count_ % samples_.size()) = sum_ / ++batches_;
    if (time_ < kShortestSample) return;
    ++count_;
    sum_ = batches_ = 0;
    time_ = {};
  }

  // Whether it covers long enough to outlast a swing.
  [[nodiscard]] bool steady() const {
    return count_ >= samples_.size() ||
           (count_ >= kFewestSamples && total_ >= std::chrono::seconds(1));
  }

  // After one Add at least.
  [[nodiscard]] double seconds_per_byte() const {
    auto sorted = samples_;
    const std::span known =
        std::span(sorted).first(std::clamp<std::size_t>(count_, 1, sorted.size()));
    std::ranges::sort(known);
    return known[known.size() / 2];
  }

 private:
  static constexpr Duration kShortestSample = std::chrono::milliseconds(25);
  static constexpr std::size_t kFewestSamples = 5;

  std::array<double, 17> samples_{};
  Duration total_{};
  std::size_t count_ = 0;  // Of whole samples. The next three make up the one after them.
  double sum_ = 0;
  double batches_ = 0;
  Duration time_{};
};

}  // namespace laneway
