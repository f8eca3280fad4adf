#include "server/metrics/exposition.h"

#include <prometheus/text_serializer.h>

#include <limits>

namespace laneway {

void Scrape::Distribution(const char* name, const char* help, Labels labels,
                          const HistogramSnapshot& snapshot, double per_unit) {
  auto& out = Add(name, help, prometheus::MetricType::Histogram, std::move(labels)).histogram;
  out.sample_sum = static_cast<double>(snapshot.sum) / per_unit;
  for (std::size_t i = 0; i < snapshot.counts.size(); ++i) {
    out.sample_count += snapshot.counts[i];
    out.bucket.push_back({out.sample_count, i < snapshot.bounds.size()
                                                ? static_cast<double>(snapshot.bounds[i]) / per_unit
                                                : std::numeric_limits<double>::infinity()});
  }
}

prometheus::ClientMetric& Scrape::Add(const std::string& name, const char* help,
                                      prometheus::MetricType type, Labels labels) {
  const prometheus::MetricFamily empty{"laneway_" + name, help, type, {}};
  auto& metric = families_.try_emplace(name, empty).first->second.metric.emplace_back();
  metric.label = std::move(labels);
  return metric;
}

std::string Scrape::Text() && {
  std::vector<prometheus::MetricFamily> families = std::move(others_);
  families.reserve(families.size() + families_.size());
  for (auto& [name, family] : families_) families.push_back(std::move(family));
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace laneway
