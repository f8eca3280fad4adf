#include "server/net/connections.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <spdlog/spdlog.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {
namespace {

// gRPC names an IPv4 client of an IPv6 socket in either way.
absl::string_view WithoutMapping(absl::string_view address) {
  return absl::StripPrefix(address, "::ffff:");
}

}  // namespace

Connections::Connections(const Config& config, ConnectionMetrics& metrics)
    : metrics_(metrics),
      room_(MakeRoomForConnections(config)),
      memory_(config.service.connections.MemoryFor(config.max_message)),
      hang_ups_(epoll_create1(EPOLL_CLOEXEC)),
      eviction_(memory_, config.max_message) {}

std::shared_ptr<ClientSocket> Connections::Admit(const Fd& accepted, Protocol protocol) {
  auto socket = std::make_shared<ClientSocket>(accepted, protocol);
  const MutexLock lock(mutex_);
  ForgetClosed();
  epoll_event once{.events = EPOLLONESHOT, .data = {.fd = socket->fd()}};
  const auto highest_fd = static_cast<std::uint64_t>(std::max(accepted.get(), socket->fd()));
  const bool at_max = by_fd_.size() >= room_.connections;
  if (!at_max && highest_fd < room_.first_reserved_fd &&
      epoll_ctl(hang_ups_.get(), EPOLL_CTL_ADD, socket->fd(), &once) == 0) {
    by_fd_[socket->fd()] = socket;
    metrics_.open = by_fd_.size();
    if (protocol == Protocol::kGrpc) Publish();
    return socket;
  }
  ++metrics_.refused;
  // A GOAWAY could tell the client why, but gRPC answers one by connecting again with no pause.
  if (warnings_.Allows(Clock::now())) {
    spdlog::warn("refused {}: too many connections: {}",
                 std::string(WithoutMapping(socket->address())),
                 at_max ? Cat("connections.max is ", room_.connections)
                        : "the process may open no more files for them (ulimit -n)");
  }
  return nullptr;
}

void Connections::ForgetClosed() {
  bool of_grpc = false;
  for (epoll_event closed{}; epoll_wait(hang_ups_.get(), &closed, 1, 0) == 1;) {
    const auto entry = by_fd_.extract(int{closed.data.fd});
    of_grpc = of_grpc || (entry && entry.mapped()->protocol() == Protocol::kGrpc);
  }
  metrics_.open = by_fd_.size();
  if (of_grpc) Publish();
}

void Connections::Publish() {
  Sockets sockets(by_fd_.size());
  for (const auto& [fd, socket] : by_fd_) {
    if (socket->protocol() == Protocol::kGrpc) sockets[WithoutMapping(socket->address())] = socket;
  }
  by_address_.Set(std::move(sockets));
}

std::shared_ptr<ClientSocket> Connections::Find(const std::string& peer) const {
  absl::string_view address = peer;
  std::string unescaped;
  if (!absl::ConsumePrefix(&address, "ipv4:")) {
    unescaped = absl::StrReplaceAll(peer, {{"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"%25", "%"}});
    address = WithoutMapping(unescaped);
  }
  const std::shared_ptr<const Sockets> sockets = by_address_.Get();
  const auto found = sockets->find(address);
  return found == sockets->end() ? nullptr : found->second;
}

void Connections::SettleRequest(const std::string& peer, std::uint64_t bytes) const {
  constexpr std::uint64_t kMaxBuffers = std::uint64_t{8} << 20U;
  constexpr std::uint64_t kFraming = 1024;  // A generous guess at a call's headers and frames.
  if (const std::shared_ptr<ClientSocket> socket = Find(peer)) {
    socket->settled += bytes + kFraming;
    socket->buffers = std::max(socket->buffers.load(), std::min(bytes, kMaxBuffers));
  }
}

std::shared_ptr<void> Connections::ChargeReply(const std::shared_ptr<ClientSocket>& socket,
                                               std::uint64_t bytes) {
  if (socket == nullptr) return nullptr;
  socket->unsent += bytes;
  moved_ += bytes;
  return {nullptr, [open = std::weak_ptr(socket), bytes](void*) {
            if (const auto still = open.lock()) still->unsent -= bytes;
          }};
}

void Connections::Review(std::uint64_t held, TimePoint now) {
  const MutexLock lock(mutex_);
  ForgetClosed();
  metrics_.memory = held;
  pressure_ = held > memory_ / (pressure_ ? 8 : 4);
  if (pressure_) {
    Evict(held, now);
  } else if (now >= next_settlement_) {
    // A flood may be over by the next review, and what was read meanwhile then tells whose it was.
    next_settlement_ = now + std::chrono::milliseconds(100);
    for (const auto& [fd, socket] : by_fd_)
      socket->settled = socket->last_read = socket->BytesRead();
  }
}

void Connections::CutOffGrpc() const {
  const std::shared_ptr<const Sockets> sockets = by_address_.Get();
  for (const auto& [address, socket] : *sockets) socket->CutOff();
}

void Connections::Evict(std::uint64_t held, TimePoint now) {
  std::vector<ConnectionUsage> open;
  open.reserve(by_fd_.size());
  for (const auto& [fd, socket] : by_fd_) {
    const std::uint64_t settled = socket->settled;
    const std::uint64_t read = std::max(socket->BytesRead(), socket->last_read.load());
    moved_ += read - socket->last_read.exchange(read);
    // An upload that was cancelled is never settled, so the account is held to what is possible.
    const std::uint64_t unfinished =
        socket->protocol() == Protocol::kHttp ? 0 : std::min(read - std::min(read, settled), held);
    socket->settled += (read - unfinished) - settled;
    open.push_back({fd, unfinished + socket->unsent + socket->buffers});
  }
  if (held <= eviction_.threshold()) return;
  const std::vector<ConnectionUsage> chosen =
      eviction_.Choose(std::move(open), {held, moved_, now});
  if (chosen.empty()) return;
  const std::string first(WithoutMapping(by_fd_.at(chosen.front().fd)->address()));
  for (const ConnectionUsage& each : chosen) by_fd_.at(each.fd)->CutOff();
  metrics_.shed += chosen.size();
  ForgetClosed();
  if (!warnings_.Allows(now)) return;
  spdlog::warn(
      "closed {} of the connections, first {}: unfinished requests and unread replies held {} MiB, "
      "and connections.memory is {}",
      chosen.size(), first, held >> 20U, FormatBytes(memory_));
}

}  // namespace laneway
