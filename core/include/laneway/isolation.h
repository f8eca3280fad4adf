// How lanes share a device.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace laneway {

enum class Isolation : std::uint8_t {
  kNone,      // All lanes share one stream.
  kStreams,   // Each lane has a plain stream.
  kPriority,  // More urgent lanes have higher stream priorities.
  kClamp,     // Priority, and a grid limit that kernels must obey themselves.
  kFence,     // Priority, and a green context, which binds any kernel.
  kAuto,      // In the library, fence where the driver can, else clamp. A server keeps choosing.
  kGate,      // Priority, and pauses while a more urgent lane has work.
  kClampGate,
  kFenceGate,
  kTimeslice,  // The server only: worker processes for each lane, which take turns on the device.
  kMps,        // The server only: the same, as MPS clients with thread percentages.
};

inline constexpr std::array<std::string_view, 11> kIsolationNames = {
    "none", "streams",    "priority",   "clamp",     "fence", "auto",
    "gate", "clamp+gate", "fence+gate", "timeslice", "mps"};

// Whether each lane has processes of its own.
constexpr bool IsPooled(Isolation mode) {
  return mode == Isolation::kTimeslice || mode == Isolation::kMps;
}

constexpr Isolation WithoutGates(Isolation mode) {
  if (mode == Isolation::kGate) return Isolation::kPriority;
  if (mode == Isolation::kClampGate) return Isolation::kClamp;
  return mode == Isolation::kFenceGate ? Isolation::kFence : mode;
}

// For priority, clamp and fence; the other modes have no gated form.
constexpr Isolation WithGates(Isolation mode) {
  if (mode == Isolation::kPriority) return Isolation::kGate;
  if (mode == Isolation::kClamp) return Isolation::kClampGate;
  return mode == Isolation::kFence ? Isolation::kFenceGate : mode;
}

constexpr bool HasGates(Isolation mode) { return mode != WithoutGates(mode); }

// The share of its time, in percent, that gates leave a lane unless it asks for another.
inline constexpr double kUsualMinProgress = 10;
// Less counts as this, so that a message's pauses always have a bound.
inline constexpr double kLeastMinProgress = 1;

constexpr std::string_view IsolationName(Isolation isolation) {
  return kIsolationNames.at(static_cast<std::size_t>(isolation));
}

constexpr std::optional<Isolation> ParseIsolation(std::string_view name) {
  for (std::size_t i = 0; i < kIsolationNames.size(); ++i) {
    if (kIsolationNames.at(i) == name) return static_cast<Isolation>(i);
  }
  return std::nullopt;
}

// A hard cap on the SMs that a lane may use.
struct Share {
  enum class Unit : std::uint8_t { kPercent, kSms };

  static constexpr Share Percent(double percent) { return {Unit::kPercent, percent}; }
  static constexpr Share Sms(int sms) { return {Unit::kSms, static_cast<double>(sms)}; }

  // The cap on a device with `total` SMs, rounded down.
  [[nodiscard]] constexpr int SmsOf(int total) const {
    return static_cast<int>(unit == Unit::kSms ? amount : amount * total / 100);
  }

  Unit unit = Unit::kPercent;
  double amount = 100;
};

}  // namespace laneway
