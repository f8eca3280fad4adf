#include "core/text.h"
#include "core/units.h"
#include "server/config/choices.h"
#include "server/config/defaults.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

constexpr std::int64_t kMaxQueueMessages = 1'000'000;
constexpr std::uint64_t kMaxQueueBytes = 1ULL << 40;

QueueConfig ReadQueue(const Field& field, QueueConfig queue) {
  field.AllowKeys({"messages", "bytes", "timeout"});
  if (const auto messages = field.Find("messages")) {
    queue.messages = messages->Integer(1, kMaxQueueMessages);
  }
  if (const auto bytes = field.Find("bytes")) queue.bytes = bytes->PositiveBytes(kMaxQueueBytes);
  if (const auto timeout = field.Find("timeout")) queue.timeout = timeout->PositiveDuration();
  return queue;
}

void ReadWorkers(const Field& item, LaneConfig& lane) {
  constexpr std::int64_t kMaxWorkers = 16;
  if (const auto workers = item.Find("workers")) lane.workers = workers->Integer(1, kMaxWorkers);
  if (const auto memory = item.Find("memory")) lane.memory = memory->PositiveBytes(kMaxQueueBytes);
  if (const auto polling = item.Find("polling")) lane.polling = ReadPolling(*polling);
}

}  // namespace

std::vector<LaneConfig> ReadLanes(const Field& list, std::vector<std::string>& warnings) {
  std::vector<LaneConfig> lanes;
  const auto items = list.Items(kMaxLanes);
  for (const Field& item : items) {
    item.AllowKeys({"name", "gpu_share", "p99_target", "max_cost", "min_progress", "queue",
                    "allow_priority", "workers", "memory", "polling"});
    const Field name = item.Require("name");
    name.CheckUnused(NamesOf(lanes));
    LaneConfig lane{
        .name = name.Name(), .queue = DefaultQueue(lanes.size()), .origin = item.Origin()};
    if (const auto share = item.Find("gpu_share")) lane.gpu_share = share->Parse(ParseShare);
    if (const auto target = item.Find("p99_target"))
      lane.p99_target = target->Parse(ParseLatencyTarget);
    if (const auto cost = item.Find("max_cost")) lane.max_cost = cost->PositiveDuration();
    if (const auto progress = item.Find("min_progress")) {
      lane.min_progress = progress->Parse(ParsePercent);
    }
    if (lanes.empty() && lane.min_progress) {
      warnings.push_back(Cat(item.Require("min_progress").Origin(),
                             ": has no effect, since nothing pauses the first lane"));
    }
    if (!lanes.empty() && lane.min_progress.value_or(kUsualMinProgress) < kLeastMinProgress) {
      warnings.push_back(Cat(item.Require("min_progress").Origin(), ": counts as ",
                             kLeastMinProgress, "%, so that every pause has an end"));
    }
    if (lanes.size() + 1 == items.size() && lane.max_cost) {
      warnings.push_back(Cat(item.Require("max_cost").Origin(),
                             ": has no effect, since there is no lane to move to"));
    }
    if (const auto queue = item.Find("queue")) lane.queue = ReadQueue(*queue, lane.queue);
    ReadWorkers(item, lane);
    if (const auto open = item.Find("allow_priority")) lane.allow_priority = ReadSwitch(*open);
    lanes.push_back(std::move(lane));
  }
  if (lanes.empty()) list.Fail("is empty; list a lane, or remove the key for 'fast' and 'bulk'");
  return lanes;
}

}  // namespace laneway::config
