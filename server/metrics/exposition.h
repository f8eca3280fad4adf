// Prometheus's text format.
#pragma once

#include <prometheus/metric_family.h>

#include <map>
#include <string>
#include <vector>

#include "server/metrics/histogram.h"

namespace laneway {

// The answer to one scrape. Names get the prefix laneway_.
class Scrape {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  void Gauge(const char* name, const char* help, Labels labels, auto value) {
    Add(name, help, prometheus::MetricType::Gauge, std::move(labels)).gauge.value =
        static_cast<double>(value);
  }

  void Counter(const char* name, const char* help, Labels labels, auto value) {
    Add(name, help, prometheus::MetricType::Counter, std::move(labels)).counter.value =
        static_cast<double>(value);
  }

  void Distribution(const char* name, const char* help, Labels labels,
                    const HistogramSnapshot& snapshot, double per_unit);

  // These keep their names.
  void AddFamilies(std::vector<prometheus::MetricFamily> families) {
    others_ = std::move(families);
  }

  [[nodiscard]] std::string Text() &&;

 private:
  prometheus::ClientMetric& Add(const std::string& name, const char* help,
                                prometheus::MetricType type, Labels labels);

  std::map<std::string, prometheus::MetricFamily> families_;
  std::vector<prometheus::MetricFamily> others_;
};

}  // namespace laneway
