// laneway-mps-keeper DIRECTORY starts an MPS daemon, outlives its users, and takes it down.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "core/status.h"
#include "server/pool/mps/control.h"
#include "server/pool/mps/home.h"

namespace laneway {
namespace {

constexpr std::chrono::milliseconds kPoll(5);

// The daemon and its servers are all our descendants, since orphans come to us.
void EndDescendants(Duration grace) {
  const TimePoint kill_at = Clock::now() + grace;
  for (pid_t ended = 0; ended >= 0 && Clock::now() < kill_at + kMpsCommandLimit;) {
    ended = waitpid(-1, nullptr, WNOHANG);
    if (ended != 0) continue;
    if (Clock::now() >= kill_at) {
      for (const pid_t pid : Descendants(getpid())) kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(kPoll);
  }
}

absl::Status StartAndHear(const MpsControl& control) {
  const TimePoint deadline = Clock::now() + kMpsCommandLimit;
  LANEWAY_RETURN_IF_ERROR(control.StartDaemon());
  for (;;) {
    const absl::Status heard = control.Servers().status();
    if (heard.ok() || Clock::now() >= deadline) return WithContext(heard, "it never answered");
    std::this_thread::sleep_for(10 * kPoll);
  }
}

void Report(std::string_view text) {
  const Fd report(kKeeperReportFd);
  [[maybe_unused]] const ssize_t heard = write(report.get(), text.data(), text.size());
}

int Keep(const char* home) {
  // Our starter's descriptors would keep its pipes open, and its leases held.
  closefrom(kKeeperReportFd + 1);
  if (daemon(/*nochdir=*/0, /*noclose=*/0) != 0) return 1;
  fcntl(kKeeperReportFd, F_SETFD, FD_CLOEXEC);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // What stops a whole service stops the users too, and then there is work to do.
  sigset_t stops;
  sigemptyset(&stops);
  for (const int stop : {SIGHUP, SIGINT, SIGTERM, SIGPIPE}) sigaddset(&stops, stop);
  sigprocmask(SIG_BLOCK, &stops, nullptr);
  (void)std::signal(SIGCHLD, SIG_DFL);

  const MpsWatch watch(home);
  if (const absl::Status started = StartAndHear(MpsControl(home)); !started.ok()) {
    EndDescendants(Duration::zero());
    Report(std::string(started.message()));
    if (watch.Deserted()) watch.TakeDown([] {});
    _exit(1);
  }
  Report(kKeeperReady);
  (void)std::signal(SIGCHLD, SIG_IGN);  // A daemon that dies must not linger as a zombie.
  watch.AwaitDesertion();
  (void)std::signal(SIGCHLD, SIG_DFL);
  watch.TakeDown([] { EndDescendants(std::chrono::seconds(2)); });
  _exit(0);  // With the locks held, so that whoever waits for them finds us gone.
}

}  // namespace
}  // namespace laneway

int main(int argc, char** argv) { return argc == 2 ? laneway::Keep(argv[1]) : 2; }
