#include <algorithm>
#include <nlohmann/json.hpp>

#include "client/bench/report.h"

namespace laneway::bench {
namespace {

using Json = nlohmann::ordered_json;

Percentiles PutPercentiles(const std::string& prefix, const std::vector<double>& samples,
                           Json& json) {
  const Percentiles percentiles = PercentilesOf(samples);
  json[prefix + "p50_us"] = percentiles.p50;
  json[prefix + "p99_us"] = percentiles.p99;
  return percentiles;
}

void PutCheapSamples(const std::string& prefix, const CheapSamples& samples, Json& json) {
  const Percentiles latency = PutPercentiles(prefix, samples.latency, json);
  json[prefix + "p999_us"] = latency.p999;
  json[prefix + "messages"] = samples.latency.size();
  PutPercentiles(prefix + "late_", samples.late, json);
  if (samples.queue.empty()) return;
  PutPercentiles(prefix + "queue_", samples.queue, json);
  PutPercentiles(prefix + "compute_", samples.compute, json);
}

void PutTally(const Tally& tally, Json& json) {
  json["errors"] = tally.errors();
  json["wrong"] = tally.wrong;
  if (tally.errors() > 0) json["error_example"] = tally.cause;
}

Json RowJson(const Results& results, const LoadedPeriod& period) {
  const HeavyAlone& alone = results.alone.at(period.heavy_model);
  Json row = {{"isolation", period.isolation},
              {"isolation_in_force", period.isolation_in_force},
              {"cheap", results.cheap_model},
              {"heavy", period.heavy_model},
              {"bulk_sms", period.bulk_sms}};
  PutCheapSamples("idle_", results.idle, row);
  PutCheapSamples("", period.cheap, row);
  row["heavy_kept"] = std::min(results.HeavyKept(period), 1.0);
  row["heavy_per_second"] = period.heavy.messages.PerSecond();
  row["heavy_alone_per_second"] = alone.messages.PerSecond();
  row["heavy_alone_busy"] = alone.busy.PerSecond();
  row["void"] = alone.TooLight();
  PutTally(period.Errors(), row);
  row["largest_relative_error"] = period.cheap.tally.largest_error;
  row["heavy_largest_relative_error"] = period.heavy.tally.largest_error;
  return row;
}

}  // namespace

std::string JsonReport(const Results& results) {
  Json json = {{"device", results.device.name}, {"device_kind", results.device.kind},
               {"sms", results.device.sms},     {"rate", results.pace.rate},
               {"quick", results.quick},        {"polling", results.polling}};
  PutCheapSamples("floor_", results.floor, json);
  PutTally(results.Errors(), json);
  Json rows = Json::array();
  for (const LoadedPeriod& period : results.loaded) rows.push_back(RowJson(results, period));
  json["rows"] = std::move(rows);
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace laneway::bench
