#include "server/metrics/custom_metrics.h"

#include <prometheus/check_names.h>

#include <algorithm>
#include <limits>

#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {
namespace {

constexpr std::size_t kMaxCustomSeries = 10'000;

absl::Status CheckDefinition(const CustomMetrics::Definition& definition) {
  if (!prometheus::CheckMetricName(definition.name) || definition.name.starts_with("laneway_")) {
    return absl::InvalidArgumentError(Cat(Quote(definition.name), " cannot be a metric's name"));
  }
  for (const auto& [label, value] : definition.labels) {
    if (prometheus::CheckMetricName(label) && label.find(':') == std::string::npos &&
        (label != "le" || definition.type != prometheus::MetricType::Histogram)) {
      continue;
    }
    return absl::InvalidArgumentError(Cat(Quote(label), " cannot be a label's name"));
  }
  const auto& bounds = definition.bounds;
  if (std::ranges::adjacent_find(bounds, std::greater_equal()) == bounds.end()) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("a histogram's buckets must ascend");
}

}  // namespace

absl::StatusOr<CustomMetrics::Series> CustomMetrics::Define(const Definition& definition) {
  LANEWAY_RETURN_IF_ERROR(CheckDefinition(definition));
  const MutexLock lock(mutex_);
  std::size_t count = 0;
  for (auto& [name, family] : families_) {
    std::erase_if(family.series, [](const auto& entry) { return entry.second.expired(); });
    count += family.series.size();
  }
  std::erase_if(families_, [](const auto& entry) { return entry.second.series.empty(); });
  Family& family =
      families_.try_emplace(definition.name, Family{OneLine(definition.help), definition.type})
          .first->second;
  if (family.type != definition.type) {
    return absl::InvalidArgumentError(Cat("the metric ", definition.name, " is of another kind"));
  }
  Series::weak_type& known = family.series[definition.labels];
  if (Series series = known.lock()) return series;
  if (count >= kMaxCustomSeries) {
    return absl::ResourceExhaustedError(
        Cat("models may have ", kMaxCustomSeries, " series in all"));
  }
  Series series = std::make_shared<prometheus::ClientMetric>();
  for (const auto& [label, value] : definition.labels) series->label.push_back({label, value});
  for (const double bound : definition.bounds) series->histogram.bucket.push_back({0, bound});
  series->histogram.bucket.push_back({0, std::numeric_limits<double>::infinity()});
  known = series;
  return series;
}

double CustomMetrics::Change(const Series& series, double value, bool adds) {
  const MutexLock lock(mutex_);
  // A scrape reads the one that is of the family's type.
  return series->counter.value = series->gauge.value = value + (adds ? series->gauge.value : 0);
}

void CustomMetrics::Observe(const Series& series, double value) {
  const MutexLock lock(mutex_);
  ++series->histogram.sample_count;
  series->histogram.sample_sum += value;
  for (auto& bucket : series->histogram.bucket) {
    if (value <= bucket.upper_bound) ++bucket.cumulative_count;
  }
}

std::vector<prometheus::MetricFamily> CustomMetrics::Collect() const {
  std::vector<prometheus::MetricFamily> collected;
  const MutexLock lock(mutex_);
  for (const auto& [name, family] : families_) {
    prometheus::MetricFamily copy{name, family.help, family.type, {}};
    for (const auto& [labels, held] : family.series) {
      if (const Series series = held.lock()) copy.metric.push_back(*series);
    }
    if (!copy.metric.empty()) collected.push_back(std::move(copy));
  }
  return collected;
}

}  // namespace laneway
