// The metrics that models define for themselves.
#pragma once

#include <absl/status/statusor.h>
#include <prometheus/metric_family.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/mutex.h"

namespace laneway {

// Any thread may call anything. No message takes its lock.
class CustomMetrics {
 public:
  struct Definition {
    std::string name;
    std::string help;
    prometheus::MetricType type = prometheus::MetricType::Counter;
    std::map<std::string, std::string> labels;
    std::vector<double> bounds;  // Of a histogram's buckets, ascending.
  };
  // It is scraped for as long as anything holds it.
  using Series = std::shared_ptr<prometheus::ClientMetric>;

  // Those who define the same series share it. INVALID_ARGUMENT names what Prometheus would not
  // take, and RESOURCE_EXHAUSTED means that there are too many.
  absl::StatusOr<Series> Define(const Definition& definition);
  // A counter's value, or a gauge's, rises by `value` or is set to it. Returns the result.
  double Change(const Series& series, double value, bool adds);
  void Observe(const Series& series, double value);

  [[nodiscard]] std::vector<prometheus::MetricFamily> Collect() const;

 private:
  struct Family {
    std::string help;
    prometheus::MetricType type;
    std::map<std::map<std::string, std::string>, Series::weak_type> series;
  };

  mutable Mutex mutex_;  // It guards what is in each series too.
  std::map<std::string, Family> families_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace laneway
