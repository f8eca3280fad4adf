#include "client/bench/report.h"

#include <absl/strings/str_format.h>

#include "client/commands/format.h"
#include "core/text.h"

namespace laneway::bench {
namespace {

std::string Fixed(double value, int decimals) { return absl::StrFormat("%.*f", decimals, value); }

std::string WholePercent(double fraction) { return Fixed(fraction * 100, 0) + "%"; }

std::string ModeLabel(const LoadedPeriod& period) {
  if (period.isolation == period.isolation_in_force) return period.isolation;
  return Cat(period.isolation, " (", period.isolation_in_force, ")");
}

std::string Heading(const Results& results) {
  const bool on_gpu = results.device.kind == "cuda";
  return Cat(OneLine(results.cheap_model), " (", results.cheap_inputs, ") on ",
             OneLine(results.device.name), " (", results.device.sms, on_gpu ? " SMs" : " cores",
             "): ", results.pace.count, " messages a row, at ", results.pace.rate, " a second.\n");
}

client::Table LoadedTable(const Results& results, double idle_p99) {
  client::Table table = {{"Heavy", "Isolation", "p50 µs", "p99 µs", "p99 ÷ idle", "Heavy kept",
                          results.device.kind == "cuda" ? "Bulk SMs" : "Bulk cores", "Errors"}};
  for (const auto& [model, alone] : results.alone) {
    for (const LoadedPeriod& period : results.loaded) {
      if (period.heavy_model != model) continue;
      const Percentiles latency = PercentilesOf(period.cheap.latency);
      const Tally errors = period.Errors();
      table.push_back({alone.TooLight() ? model + " (void)" : model, ModeLabel(period),
                       Fixed(latency.p50, 0), Fixed(latency.p99, 0),
                       Fixed(latency.p99 / idle_p99, 2), WholePercent(results.HeavyKept(period)),
                       Cat(period.bulk_sms),
                       errors.wrong > 0 ? Cat(errors.errors(), " (", errors.wrong, " wrong)")
                                        : Cat(errors.errors())});
    }
  }
  return table;
}

client::Table IdleTable(const Results& results, const Percentiles& idle) {
  client::Table table = {{"Unloaded", "p50 µs", "p99 µs"},
                         {"Idle", Fixed(idle.p50, 0), Fixed(idle.p99, 0)}};
  if (!results.floor.latency.empty()) {
    const Percentiles floor = PercentilesOf(results.floor.latency);
    table.push_back({"Floor", Fixed(floor.p50, 0), Fixed(floor.p99, 0)});
    table.push_back(
        {"Idle ÷ floor", Fixed(idle.p50 / floor.p50, 2), Fixed(idle.p99 / floor.p99, 2)});
  }
  return table;
}

client::Table AloneTable(const Results& results) {
  client::Table table = {{"Heavy alone", "Input", "Messages a second", "Device busy"}};
  for (const auto& [model, alone] : results.alone) {
    table.push_back({model, alone.inputs, Fixed(alone.messages.PerSecond(), 1),
                     WholePercent(alone.busy.PerSecond())});
  }
  return table;
}

std::vector<std::string> Caveats(const Results& results) {
  std::vector<std::string> notes;
  if (results.quick) notes.emplace_back("This was a quick run, so its tails are rough.");
  if (results.device.kind != "cuda") {
    notes.emplace_back(
        "On the cpu device the default sizes and rate are what two cores can carry. These figures "
        "say nothing about a GPU.");
  }
  if (!results.polling) {
    notes.emplace_back("With too few cores to poll, the client slept: wake-ups are in its times.");
  }
  if (results.target_isolation) {
    notes.push_back(Cat("Idle and heavy alone were measured under the server's own mode, ",
                        *results.target_isolation,
                        ", so that mode's overhead does not show. There is no floor."));
  }
  for (const auto& [model, alone] : results.alone) {
    if (!alone.TooLight()) continue;
    notes.push_back(Cat("The rows of ", model, " are void: alone it keeps the device less than ",
                        WholePercent(kLeastBusy), " busy. Enlarge its message with --shape."));
  }
  if (const Tally errors = results.UnloadedErrors(); errors.errors() > 0) {
    notes.push_back(Cat("Unloaded: ", errors.errors(), " errors, such as ", errors.cause));
  }
  for (const LoadedPeriod& period : results.loaded) {
    if (const Tally errors = period.Errors(); errors.errors() > 0) {
      notes.push_back(Cat(period.heavy_model, " under ", period.isolation, ": ", errors.errors(),
                          " errors, such as ", errors.cause));
    }
  }
  return notes;
}

}  // namespace

std::string MarkdownReport(const Results& results) {
  const Percentiles idle = PercentilesOf(results.idle.latency);
  std::string text =
      Cat(Heading(results), '\n', client::MarkdownTable(LoadedTable(results, idle.p99), 2), '\n',
          client::MarkdownTable(IdleTable(results, idle), 1), '\n',
          client::MarkdownTable(AloneTable(results), 2));
  const std::vector<std::string> notes = Caveats(results);
  if (!notes.empty()) text += '\n';
  for (const std::string& note : notes) text += Cat("- ", OneLine(note), '\n');
  return text;
}

}  // namespace laneway::bench
