// laneway-worker: the process that owns the device. It serves until its control socket closes.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "core/channel/channel.h"
#include "core/channel/messages.h"
#include "core/process.h"
#include "core/text.h"
#include "gpu/worker/worker.h"

namespace laneway {
namespace {

constexpr Duration kSetupLimit = std::chrono::seconds(30);
constexpr Duration kOrphanLimit = std::chrono::seconds(30);
constexpr Duration kMemoryPeriod = std::chrono::seconds(10);

void PrepareWorkerProcess() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread exists yet.
  // With the default of 8 hardware queues, streams of different lanes would share one.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  // A lane brings its own threads, at its own priority.
  setenv("OPENBLAS_NUM_THREADS", "1", 0);
  // NOLINTEND(concurrency-mt-unsafe)
  // A service manager may signal every process at once; the front end drains, then ends this one.
  (void)std::signal(SIGTERM, SIG_IGN);
  (void)std::signal(SIGINT, SIG_IGN);
  for (const int fd : {kControlFd, kChannelFd}) fcntl(fd, F_SETFD, FD_CLOEXEC);
}

// After a fault, tearing CUDA down in order can hang.
[[noreturn]] void ExitAfterFault(const absl::Status& fault) {
  std::cerr << "laneway-worker: " + OneLine(std::string(fault.message())) + "\n";
  std::_Exit(EXIT_FAILURE);
}

// Once the front end has gone, work in flight may finish, but neither a load nor a stuck kernel may
// keep the device for ever.
void ExitWhenOrphaned(const std::atomic<bool>& serving) {
  std::thread([&serving] {
    pollfd control{.fd = kControlFd, .events = POLLRDHUP};
    TEMP_FAILURE_RETRY(poll(&control, 1, -1));
    if (serving) std::this_thread::sleep_for(kOrphanLimit);
    std::_Exit(EXIT_FAILURE);
  }).detach();
}

int RefuseToStart(const absl::Status& cause) {
  SendReport(kControlFd, cause).IgnoreError();
  return EXIT_FAILURE;
}

int RunWorker() {
  PrepareWorkerProcess();
  const absl::StatusOr<WorkerSetup> setup = ReceiveSetup(kControlFd, Clock::now() + kSetupLimit);
  if (!setup.ok()) {
    std::cerr << "laneway-worker is started by `laneway serve`: " << setup.status().message()
              << '\n';
    return EXIT_FAILURE;
  }
  static std::atomic<bool> serving = false;
  ExitWhenOrphaned(serving);
  const auto channel = Channel::Attach(Fd(kChannelFd), setup->lanes.size(), setup->slot_bytes);
  if (!channel.ok()) return RefuseToStart(channel.status());
  const auto worker =
      Worker::Start({*setup, ExecutablePath().parent_path(), ExitAfterFault}, *channel);
  if (!worker.ok()) return RefuseToStart(worker.status());
  serving = true;
  if (!SendReport(kControlFd, (*worker)->report()).ok()) return EXIT_FAILURE;
  while (!WaitReadable(kControlFd, Clock::now() + kMemoryPeriod)) (*worker)->PublishMemoryUse();
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace laneway

int main() { return laneway::RunWorker(); }
