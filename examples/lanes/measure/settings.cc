// The tables that compare ways of dividing the GPU.
#include <laneway/lanes.h>

#include <cstdio>
#include <string>

#include "../work/timing.h"
#include "tables.h"

namespace {

using laneway::Isolation;
using laneway::Share;

laneway::Lanes Divide(Isolation isolation, std::optional<Share> bulk = std::nullopt) {
  return laneway::Lanes({{{"fast", {}}, {"bulk", bulk}}, isolation});
}

void PrintSetting(const char* setting, laneway::Lanes& lanes, Load& load, double solo) {
  Request request(lanes["fast"].stream());
  const Together together = TimeTogether(request, load, Seconds(1));
  std::printf("| %s | %d + %d | %.0f | %.0f | %.0f%% |\n", setting, lanes["fast"].sms(),
              lanes["bulk"].sms(), together.latency.p50_us, together.latency.p99_us,
              100 * together.jobs_per_second / solo);
}

}  // namespace

void PrintShares() {
  const Seconds period(0.3);
  const OwnedStream stream = PlainStream();
  const double solo = TimeLoad(*MakeTiles(stream.get(), 0), 2 * period);
  std::puts("| Isolation | Share asked | SMs granted | Share of SMs | Share of solo throughput |");
  std::puts("| --- | --- | --- | --- | --- |");
  for (const Isolation isolation : {Isolation::kClamp, Isolation::kFence}) {
    for (const int percent : {30, 50, 70}) {
      laneway::Lanes lanes = Divide(isolation, Share::Percent(percent));
      laneway::Lane& bulk = lanes["bulk"];
      const double rate = TimeLoad(*MakeTiles(bulk.stream(), bulk.grid_limit()), period);
      std::printf("| `%s` | %d%% | %d | %.1f%% | %.1f%% |\n",
                  std::string(laneway::IsolationName(isolation)).c_str(), percent, bulk.sms(),
                  100.0 * bulk.sms() / lanes.device_sms(), 100 * rate / solo);
    }
  }
}

void PrintSettings() {
  const OwnedStream stream = PlainStream();
  const double blocks = TimeLoad(*MakeLongBlocks(stream.get()), Seconds(0.3));
  const double products = TimeLoad(*MakeProducts(stream.get()), Seconds(1));
  std::puts("| Setting | SMs, fast + bulk | p50 µs | p99 µs | Heavy kept |");
  std::puts("| --- | --- | --- | --- | --- |");
  for (const Isolation isolation : {Isolation::kClamp, Isolation::kFence}) {
    laneway::Lanes lanes = Divide(isolation);
    laneway::Lane& bulk = lanes["bulk"];
    const std::string name(laneway::IsolationName(isolation));
    PrintSetting(("`" + name + "`, cuBLAS with an SM target").c_str(), lanes,
                 *MakeProducts(bulk.stream(), bulk.sms()), products);
  }
  laneway::Lanes lanes = Divide(Isolation::kFence);
  cudaStream_t bulk = lanes["bulk"].stream();
  PrintSetting("`fence`, long blocks", lanes, *MakeLongBlocks(bulk), blocks);
  PrintSetting("`fence`, cuBLAS", lanes, *MakeProducts(bulk), products);
}
