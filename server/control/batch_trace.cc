#include "server/control/batch_trace.h"

#include <unistd.h>

#include "core/base/environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace laneway {

absl::Status BatchTrace::Open() {
  const std::string folder = EnvironmentVariable("LANEWAY_BATCH_TRACE");
  if (folder.empty()) return absl::OkStatus();
  const std::string path = Cat(folder, "/batches-", getpid(), ".csv");
  file_.open(path);
  if (!file_) return SystemError("LANEWAY_BATCH_TRACE: cannot write " + Quote(path));
  file_ << "lane,model,bytes,messages,placement,gated,slices,started,waited,took,answering,compute,"
           "paused,longest_stretch,alone\n";
  return absl::OkStatus();
}

void BatchTrace::Write(std::size_t lane, const Plan& plan, const BatchDone& batch,
                       TimePoint answered) {
  if (!file_.is_open()) return;
  file_ << lane << ',' << batch.model << ',' << batch.bytes << ',' << batch.received.size() << ','
        << static_cast<int>(plan.batch.placement) << ',' << (plan.batch.least_open < 1 ? 1 : 0)
        << ',' << plan.setting.slices;
  const TimePoint received = batch.received.empty() ? batch.started : batch.received.front();
  for (const Duration time :
       {batch.started - opened_, batch.started - received, batch.finished - batch.started,
        answered - batch.finished, batch.times.compute, batch.times.paused,
        batch.times.longest_stretch, batch.graph_alone}) {
    file_ << ',' << std::chrono::round<std::chrono::microseconds>(time).count();
  }
  file_ << '\n';
}

}  // namespace laneway
