#include "server/pool/worker_process.h"

#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "core/status.h"
#include "core/text.h"

namespace laneway {

absl::StatusOr<WorkerProcess> WorkerProcess::Start(const WorkerSetup& setup, const Channel& channel,
                                                   ChildProcess::Options options) {
  channel.Reset();
  LANEWAY_ASSIGN_OR_RETURN(auto sockets, SocketPair());
  options.arguments = {PrivateProgram("laneway-worker")};
  // What a handler prints belongs with the logs.
  options.fds.insert(options.fds.end(), {{sockets.second.get(), kControlFd},
                                         {channel.fd(), kChannelFd},
                                         {STDERR_FILENO, STDOUT_FILENO}});
  LANEWAY_ASSIGN_OR_RETURN(ChildProcess process, ChildProcess::Start(options));
  sockets.second = Fd();
  // If that fails the worker is gone, which its owner will find.
  SendSetup(sockets.first.get(), setup).IgnoreError();
  return WorkerProcess(std::move(process), std::move(sockets.first), channel);
}

// A child that a handler forked could keep the socket open.
bool WorkerProcess::IsGone() const {
  pollfd control{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&control, 1, 0) > 0 || process_.Wait(Duration::zero());
}

bool WorkerProcess::AwaitExit(TimePoint deadline) const {
  return process_.Wait(deadline - Clock::now());
}

WorkerProcess::End WorkerProcess::Reap() {
  constexpr int kSignalled = 128;
  const bool from_outside = process_.ExitStatus() == kSignalled + SIGKILL;
  const absl::Status end = process_.Reap(Duration::zero());
  const auto& words = channel_->header().last_words;
  const std::string reason = OneLine({words.data(), strnlen(words.data(), words.size())});
  if (!reason.empty()) return {.how = "the worker stopped: " + reason, .faulted = true};
  return {Cat("the worker ", end.ok() ? "exited" : end.message()), from_outside};
}

}  // namespace laneway
