#include "gpu/launch_gates/membership.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "core/base/environment.h"
#include "core/ipc/gate_socket.h"
#include "gpu/launch_gates/pause_budget.h"

namespace laneway::gates {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kSilence = 7 * kGateHeartbeatPeriod / 2;
constexpr milliseconds kJoinPeriod{50};
// The thread looks at the page this often while the process has launched work lately, and else.
constexpr milliseconds kBusyPeriod{1};
constexpr milliseconds kIdlePeriod{10};
constexpr std::chrono::seconds kLately{1};

std::string LastError() { return std::generic_category().message(errno); }

// Tells when a counter last moved.
class Movement {
 public:
  Clock::duration Still(std::uint64_t count, Clock::time_point now) {
    if (count != count_) moved_ = now;
    count_ = count;
    return now - moved_;
  }

 private:
  std::uint64_t count_ = 0;
  Clock::time_point moved_;
};

bool SendWithDescriptor(int socket, GateRequest request, int descriptor) {
  iovec data{&request, sizeof request};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof descriptor)> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

}  // namespace

void Say(const std::string& text) {
  const std::string line = "laneway: " + text + '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

void GiveUp(const std::string& cause) {
  Say("stopping process " + std::to_string(getpid()) + ", which cannot be gated: " + cause);
  _exit(kRunItselfFailed);
}

Membership* Membership::Get() {
  static Membership* const only = [] {
    std::string socket = EnvironmentVariable(kGateSocketVariable);
    return socket.empty() ? nullptr : new Membership(std::move(socket));
  }();
  return only;
}

Membership::Membership(std::string socket)
    : socket_name_(std::move(socket)),
      request_{.role = static_cast<GatedRole>(EnvironmentVariable(kGateRoleVariable)[0] - '0')},
      gpu_(EnvironmentVariable(kGateGpuVariable)),
      // With the second, a program asks cuBLAS for the same bits in every run.
      cuts_operators_(EnvironmentVariable(kWholeOperatorsVariable).empty() &&
                      EnvironmentVariable("CUBLAS_WORKSPACE_CONFIG").empty()),
      page_fd_(memfd_create("laneway-gate", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {
  EnvironmentVariable(kGateLaneVariable).copy(request_.lane.data(), request_.lane.size() - 1);
  if (page_fd_ < 0 || ftruncate(page_fd_, GatePage::kBytes) != 0 ||
      fcntl(page_fd_, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    GiveUp("cannot make its gate: " + LastError());
  }
  page_ = static_cast<GatePage*>(Map());
  page_->word = GatePage::kAllIdle;
  page_->lane = request_.lane[0] != 0 ? 1 : 0;
}

void* Membership::Map() const {
  void* memory = mmap(nullptr, GatePage::kBytes, PROT_READ | PROT_WRITE, MAP_SHARED, page_fd_, 0);
  if (memory == MAP_FAILED) GiveUp("cannot map its gate: " + LastError());
  return memory;
}

void Membership::Start() {
  // A forked child cannot use CUDA, and must not keep its parent listed.
  pthread_atfork(nullptr, nullptr, [] { close(Get()->socket_.exchange(-1)); });
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([this] { Keep(); }).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  for (const auto limit = Clock::now() + kSilence; page_->heartbeat == 0 && Clock::now() < limit;) {
    std::this_thread::sleep_for(kBusyPeriod);
  }
}

void Membership::NoteWaitOf(std::uint32_t lane) {
  if (lane > last_waiting_lane_) last_waiting_lane_ = lane;
}

void Membership::SetLane(std::uint32_t lane) {
  page_->lane = lane;
  HoldOpen();
}

// A model's more urgent work would wait for itself, in a graph or behind a launch of a later lane.
void Membership::HoldOpen() {
  const bool held = must_run_ || (role() == GatedRole::kModel && page_->lane < last_waiting_lane_);
  if (held == ((page_->word & GatePage::kHeldOpen) != 0)) return;
  if (held) {
    page_->word |= GatePage::kHeldOpen;
  } else {
    page_->word &= ~GatePage::kHeldOpen;
  }
}

void Membership::Keep() {
  pthread_setname_np(pthread_self(), "laneway-gate");
  PauseBudget budget;
  Movement heartbeat;
  Movement launches;
  Clock::time_point next_join;
  for (Clock::time_point before = Clock::now();;) {
    const Clock::time_point now = Clock::now();
    if (now >= next_join) {
      next_join = now + kJoinPeriod;
      socket_ < 0 ? Join() : NoticeDismissal();
    }
    const bool silent = heartbeat.Still(page_->heartbeat, now) > kSilence;
    const bool busy = launches.Still(page_->launches, now) < kLately;
    const std::uint32_t lane = page_->lane;
    // A new server may number the lanes differently, and the waits made before must end too.
    const bool claimed =
        page_->word < GatePage::OpenFrom(std::max(lane, last_waiting_lane_.load()));
    if (budget.Advance(now - before, claimed, page_->min_progress.at(lane)) && busy) {
      page_->paused_ns += std::chrono::nanoseconds(now - before).count();
    }
    before = now;
    const auto keeps_waiting = keeps_waiting_.load();
    must_run_ = silent || budget.held_open() || (keeps_waiting != nullptr && keeps_waiting(lane));
    HoldOpen();
    std::this_thread::sleep_for(busy || budget.held_open() ? kBusyPeriod : kIdlePeriod);
  }
}

void Membership::Join() {
  page_->word |= GatePage::kAllIdle;  // The last server may have left a claim.
  const int link = ConnectToGates(socket_name_);
  if (link < 0) return;
  if (SendWithDescriptor(link, request_, page_fd_)) {
    socket_ = link;
  } else {
    close(link);
  }
}

void Membership::NoticeDismissal() {
  std::array<char, 512> text{};
  const ssize_t length = recv(socket_, text.data(), text.size() - 1, 0);
  if (length < 0 && errno == EAGAIN) return;
  close(socket_.exchange(-1));
  for (auto& piece : page_->piece_ns) piece = 0;
  if (length > 0 && last_refusal_ != text.data()) {
    last_refusal_ = text.data();
    Say("this process runs ungated until the server accepts it: " + last_refusal_);
  } else if (length <= 0 && role() == GatedRole::kProgram) {
    Say("the server has gone, so this process runs ungated until it is back");
  }
}

}  // namespace laneway::gates
