#include <absl/strings/numbers.h>

#include "core/text.h"
#include "core/units.h"
#include "server/config/choices.h"
#include "server/config/defaults.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

constexpr std::size_t kMaxLanes = 32;
constexpr std::int64_t kMaxQueueMessages = 1'000'000;
constexpr std::uint64_t kMaxQueueBytes = 1ULL << 40;
constexpr double kMaxTimesIdle = 1000;

LatencyTarget ReadLatencyTarget(const Field& field) {
  const std::string typed = Keyword(field.Text());
  for (const std::string_view times : {"x", "\u00d7"}) {
    if (!typed.ends_with(times)) continue;
    double factor = 0;
    if (absl::SimpleAtod(typed.substr(0, typed.size() - times.size()), &factor) && factor >= 1 &&
        factor <= kMaxTimesIdle) {
      return TimesIdle{factor};
    }
    field.Fail(Cat(Quote(field.Text()), " is not a multiple of the idle p99 from 1x to ",
                   kMaxTimesIdle, 'x'));
  }
  if (const auto duration = ParseDuration(typed); !duration.ok()) {
    field.Fail(Cat(duration.status().message(), ", or a multiple of the idle p99 such as 1.5x"));
  }
  return field.PositiveDuration();
}

QueueConfig ReadQueue(const Field& field, QueueConfig queue) {
  field.AllowKeys({"messages", "bytes", "timeout"});
  if (const auto messages = field.Find("messages")) {
    queue.messages = messages->Integer(1, kMaxQueueMessages);
  }
  if (const auto bytes = field.Find("bytes")) queue.bytes = bytes->PositiveBytes(kMaxQueueBytes);
  if (const auto timeout = field.Find("timeout")) queue.timeout = timeout->PositiveDuration();
  return queue;
}

std::string NotEnforced(const Field& field) {
  return Cat(field.Origin(), ": has no effect: this version does not enforce it");
}

}  // namespace

std::vector<LaneConfig> ReadLanes(const Field& list, std::vector<std::string>& warnings) {
  std::vector<LaneConfig> lanes;
  for (const Field& item : list.Items(kMaxLanes)) {
    item.AllowKeys({"name", "gpu_share", "p99_target", "max_cost", "min_progress", "queue"});
    const Field name = item.Require("name");
    name.CheckUnused(NamesOf(lanes));
    LaneConfig lane{
        .name = name.Name(), .queue = DefaultQueue(lanes.size()), .origin = item.Origin()};
    if (const auto share = item.Find("gpu_share")) lane.gpu_share = share->Parse(ParseShare);
    if (const auto target = item.Find("p99_target")) lane.p99_target = ReadLatencyTarget(*target);
    if (const auto cost = item.Find("max_cost")) {
      lane.max_cost = cost->PositiveDuration();
      warnings.push_back(NotEnforced(*cost));
    }
    if (const auto progress = item.Find("min_progress")) {
      lane.min_progress = progress->Parse(ParsePercent);
      warnings.push_back(NotEnforced(*progress));
    }
    if (const auto queue = item.Find("queue")) lane.queue = ReadQueue(*queue, lane.queue);
    lanes.push_back(std::move(lane));
  }
  if (lanes.empty()) list.Fail("is empty; list a lane, or remove the key for 'fast' and 'bulk'");
  return lanes;
}

}  // namespace laneway::config
