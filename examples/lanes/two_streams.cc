// One thread serves 20 us requests while another keeps the GPU busy. Before and After are the same
// program but for where its two streams come from.
#include <laneway/hardware_queues.h>
#include <laneway/lanes.h>

#include <cstdio>

#include "work/timing.h"

namespace {

// Each kind of work on an otherwise idle GPU.
struct Alone {
  Latency request;
  double long_blocks = 0;  // Jobs per second.
  double products = 0;
};

Alone MeasureAlone() {
  const OwnedStream stream = PlainStream();
  Request request(stream.get());
  return {TimeRequests(request, Seconds(1)), TimeLoad(*MakeLongBlocks(stream.get()), Seconds(0.5)),
          TimeLoad(*MakeProducts(stream.get()), Seconds(1))};
}

void PrintRow(const char* streams, const char* beside, const Latency& latency, const Alone& alone,
              double kept = 0) {
  std::printf("| %s | %s | %zu | %.0f | %.0f | %.2f | ", streams, beside, latency.requests,
              latency.p50_us, latency.p99_us, latency.p99_us / alone.request.p99_us);
  if (kept > 0) std::printf("%.0f%% ", 100 * kept);
  std::puts("|");
}

// The program proper. Its launches and cuBLAS calls, in work/, know nothing of lanes.
void Program(const char* label, cudaStream_t fast, cudaStream_t bulk, const Alone& alone) {
  Request request(fast);
  PrintRow(label, "Nothing", TimeRequests(request, Seconds(0.5)), alone);
  const Together blocks = TimeTogether(request, *MakeLongBlocks(bulk), Seconds(1.5));
  PrintRow(label, "Long blocks", blocks.latency, alone, blocks.jobs_per_second / alone.long_blocks);
  const Together products = TimeTogether(request, *MakeProducts(bulk), Seconds(1.5));
  PrintRow(label, "cuBLAS", products.latency, alone, products.jobs_per_second / alone.products);
}

void Before(const Alone& alone) {
  const OwnedStream fast = PlainStream();
  const OwnedStream bulk = PlainStream();
  Program("Two plain streams", fast.get(), bulk.get(), alone);
}

void After(const Alone& alone) {
  laneway::LanesOptions options;
  options.lanes[0].apart = true;  // These kernels are small enough for the spare SMs.
  laneway::Lanes lanes(options);
  Program("Lanes", lanes["fast"].stream(), lanes["bulk"].stream(), alone);

  std::printf("\nThe bulk lane had %d of %d SMs.\n", lanes["bulk"].sms(), lanes.device_sms());
  for (const std::string& note : lanes.notes()) std::printf("Note: %s.\n", note.c_str());
}

}  // namespace

int main() {
  return RunBounded([] {
    laneway::UseAllHardwareQueues();
    if (const auto reason = laneway::WhyNoCuda()) throw std::runtime_error("No GPU: " + *reason);
    const Alone alone = MeasureAlone();
    std::puts("| Streams | Beside | Requests | p50 µs | p99 µs | p99 / idle | Heavy kept |");
    std::puts("| --- | --- | --- | --- | --- | --- | --- |");
    PrintRow("One plain stream", "Nothing", alone.request, alone);
    Before(alone);
    After(alone);
  });
}
