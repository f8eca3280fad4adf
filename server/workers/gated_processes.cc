#include "server/workers/gated_processes.h"

#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <poll.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/ipc/gate_socket.h"

namespace laneway {
namespace {

// Each one adds a write to the admission of an urgent message.
constexpr std::size_t kMaxGatedProcesses = 128;
constexpr Duration kLaunchedLately = std::chrono::seconds(1);

// ABORTED if the other end has gone.
absl::StatusOr<Fd> ReceiveRequest(int link, GateRequest& request) {
  iovec data{&request, sizeof request};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  // Room for exactly one descriptor, so that the kernel closes any others.
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t length = recvmsg(link, &message, MSG_CMSG_CLOEXEC);
  if (length <= 0) return absl::AbortedError("");
  int descriptor = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&message);
      header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  }
  Fd page(descriptor);
  if (length != sizeof request || request.version != GateRequest::kVersion ||
      request.role > GatedRole::kSharedWorker) {
    return absl::FailedPreconditionError("it comes from another release of Laneway");
  }
  request.lane.back() = 0;
  return page;
}

// The server would fault on a page that its process could shrink.
absl::StatusOr<std::shared_ptr<GatePage>> MapPage(const Fd& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  absl::StatusOr<MappedFile> mapped = MappedFile::Share(file.get());
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || !mapped.ok() ||
      mapped->bytes().size() != GatePage::kBytes) {
    return absl::InvalidArgumentError("its gate is not sealed memory of the right size");
  }
  const auto memory = std::make_shared<MappedFile>(*std::move(mapped));
  return std::shared_ptr<GatePage>(memory, reinterpret_cast<GatePage*>(memory->bytes().data()));
}

// How far a process's counter has risen, which `seen` then follows.
template <typename Count>
Count Rise(Count& seen, Count now) {
  const Count before = std::exchange(seen, std::max(seen, now));
  return seen - before;
}

}  // namespace

absl::Status GatedProcesses::Listen(const std::string& address) {
  socket_ = absl::StrFormat("laneway-gates-%016x", std::hash<std::string>()(address));
  const GateAddress local(socket_);
  listener_ = Fd(OpenGateSocket());
  if (bind(listener_.get(), local.get(), local.length()) != 0 ||
      listen(listener_.get(), kMaxGatedProcesses) != 0) {
    return SystemError(Cat("cannot open the launch gates' socket @", socket_));
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  return absl::OkStatus();
}

void GatedProcesses::Run(const std::stop_token& stop) {
  NameThisThread("gates");
  const std::stop_callback wake(stop, [this] { shutdown(listener_.get(), SHUT_RDWR); });
  while (!stop.stop_requested()) {
    std::vector<pollfd> sockets = {{.fd = listener_.get(), .events = POLLIN}};
    for (const Member& member : members_) sockets.push_back({member.link.get(), POLLIN});
    poll(sockets.data(), sockets.size(),
         members_.empty() ? -1 : static_cast<int>(kGateHeartbeatPeriod.count()));
    auto event = sockets.begin();
    const std::size_t gone = members_.remove_if([&](Member& member) {
      if ((++event)->revents == 0) return false;
      const absl::Status admitted = member.page ? absl::AbortedError("") : Admit(member);
      if (admitted.ok()) return false;
      const std::string cause(admitted.message());
      if (!cause.empty()) send(member.link.get(), cause.data(), cause.size(), MSG_NOSIGNAL);
      if (member.page && member.seen.role == GatedRole::kProgram) {
        spdlog::info("process {} has left lane {}", member.seen.pid,
                     config_.lanes[member.seen.lane].name);
      }
      return true;
    });
    if (gone != 0) PublishPages();
    if (sockets.front().revents != 0 && !stop.stop_requested()) Accept();
    Beat(Clock::now());
  }
}

void GatedProcesses::Accept() {
  Fd link(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!link.valid()) {
    std::this_thread::sleep_for(kGateHeartbeatPeriod);  // It is out of descriptors, for now.
    return;
  }
  const ucred peer = PeerOf(link.get());
  if (peer.uid != geteuid() && peer.uid != 0) return;
  if (members_.size() >= kMaxGatedProcesses) {
    const std::string cause = Cat("it has ", kMaxGatedProcesses, " gated processes already");
    send(link.get(), cause.data(), cause.size(), MSG_NOSIGNAL);
    return;
  }
  members_.push_back({.link = std::move(link), .seen = {.pid = peer.pid}});
}

absl::Status GatedProcesses::Admit(Member& member) {
  GateRequest request;
  LANEWAY_ASSIGN_OR_RETURN(const Fd file, ReceiveRequest(member.link.get(), request));
  LANEWAY_ASSIGN_OR_RETURN(std::shared_ptr<GatePage> page, MapPage(file));
  GatedProcess& seen = member.seen;
  if (const std::string name = request.lane.data(); !name.empty()) {
    const auto lane = std::ranges::find(config_.lanes, name, &LaneConfig::name);
    if (lane == config_.lanes.end()) return absl::NotFoundError("it has no lane " + Quote(name));
    seen.lane = static_cast<std::size_t>(lane - config_.lanes.begin());
    page->lane = GatePage::LaneFor(seen.lane);
  }
  seen.role = request.role;
  std::getline(std::ifstream(Cat("/proc/", seen.pid, "/comm")), seen.name);
  seen.name = OneLine(seen.name);
  // What it counted under an earlier server is not this one's to report.
  page->paused_ns = 0;
  page->cut_operators = 0;
  member.page = std::move(page);
  PublishPages();
  if (seen.role == GatedRole::kProgram) {
    spdlog::info("process {} ({}) runs as work of lane {}", seen.pid, seen.name,
                 config_.lanes[seen.lane].name);
  }
  return absl::OkStatus();
}

void GatedProcesses::PublishPages() {
  std::vector<GateSignal::Page> pages;
  for (const Member& member : members_) {
    if (member.page) pages.push_back({member.page, member.seen.role == GatedRole::kSharedWorker});
  }
  gates_.SetPages(std::move(pages));
}

void GatedProcesses::Beat(TimePoint now) {
  const std::shared_ptr<const Policy> policy = control_.policy();
  std::vector<GatedProcess> list;
  std::size_t busy_lane = 0;
  for (Member& member : members_) {
    if (!member.page) continue;
    for (std::size_t lane = 1; lane < std::min(config_.lanes.size(), GatePage::kLanes); ++lane) {
      const double progress = config_.lanes[lane].min_progress.value_or(kUsualMinProgress);
      member.page->min_progress.at(lane) =
          static_cast<float>(std::max(progress, kLeastMinProgress) / 100);
      member.page->piece_ns.at(lane) =
          lane < policy->pieces.size() ? static_cast<std::uint32_t>(policy->pieces[lane].count())
                                       : 0;
    }
    ++member.page->heartbeat;
    if (member.seen.role == GatedRole::kSharedWorker) continue;
    Observe(member, now);
    list.push_back(member.seen);
    if (now - member.launched < kLaunchedLately) busy_lane = std::max(busy_lane, member.seen.lane);
  }
  list_.Set(std::move(list));
  if (std::exchange(busy_lane_, busy_lane) != busy_lane) control_.SetGatedLane(busy_lane);
}

void GatedProcesses::Observe(Member& member, TimePoint now) {
  const GatePage& page = *member.page;
  GatedProcess& seen = member.seen;
  if (seen.role == GatedRole::kModel) {
    seen.lane = std::min<std::size_t>(page.lane, config_.lanes.size() - 1);
  }
  seen.on_gpu = page.on_gpu != 0;
  seen.gates = page.gates;
  if (Rise(seen.launches, page.launches.load()) != 0) member.launched = now;
  LaneMetrics& lane = metrics_.lanes[seen.lane];
  lane.process_paused_ns += Rise(seen.paused, Duration(page.paused_ns.load())).count();
  lane.process_cut_operators += Rise(seen.cut_operators, page.cut_operators.load());
}

}  // namespace laneway
