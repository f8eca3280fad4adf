#include "server/rpc/connections.h"

#include <absl/strings/str_replace.h>
#include <netdb.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/text.h"
#include "core/units.h"

namespace laneway {
namespace {

// HOST:PORT with no brackets, as in AccountOf. `ask` is getpeername or getsockname.
std::string AddressOf(int fd, auto ask) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (ask(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0) {
    getnameinfo(reinterpret_cast<sockaddr*>(&peer), size, host.data(), host.size(), port.data(),
                port.size(), NI_NUMERICHOST | NI_NUMERICSERV);  // NOLINT(hicpp-signed-bitwise)
  }
  const std::string_view name = host.data();
  constexpr std::string_view kMapped = "::ffff:";
  return Cat(name.substr(name.starts_with(kMapped) ? kMapped.size() : 0), ':', port.data());
}

// gRPC stops listening for good if it ever runs out of file descriptors.
std::uint64_t MakeRoomForConnections(const ServiceConfig& config) {
  const std::uint64_t others = 256 + config.shared_regions;
  const std::uint64_t wanted = config.connections.max;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp<rlim_t>(wanted + others, files.rlim_cur, files.rlim_max);
  setrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_cur >= wanted + others) return wanted;
  const std::uint64_t most = std::max<std::uint64_t>(files.rlim_cur, 2 * others) - others;
  spdlog::warn("connections.max is {} in place of {}, since the process may open only {} files",
               std::min(most, wanted), wanted, files.rlim_cur);
  return std::min(most, wanted);
}

}  // namespace

Connections::Connections(ServerState& state, int port, std::function<void()> on_growth)
    : metrics_(state.metrics.connections),
      port_(port),
      most_(MakeRoomForConnections(state.config.service)),
      memory_(state.config.service.connections.MemoryFor(state.config.max_message)),
      on_growth_(std::move(on_growth)),
      shedding_(memory_, state.config.max_message) {
  SetSocketOwner(this);
}

Connections::~Connections() { SetSocketOwner(nullptr); }

bool Connections::Admit(int fd) {
  if (!AddressOf(fd, getsockname).ends_with(Cat(':', port_))) return true;
  const auto account = std::make_shared<Account>();
  account->fd = fd;
  account->address = AddressOf(fd, getpeername);
  if (const std::lock_guard lock(mutex_); by_fd_.size() < most_) {
    ClaimOn(fd, UnclaimedOn(fd));  // The last socket of this number left it.
    by_fd_[fd] = by_address_[account->address] = account;
    metrics_.open = by_fd_.size();
    return true;
  }
  ++metrics_.refused;
  // A GOAWAY could tell the client why, but gRPC answers one by connecting again with no pause.
  if (warnings_.Allows(Clock::now())) {
    spdlog::warn("refused {}: too many connections: connections.max is {}", account->address,
                 most_);
  }
  return false;
}

void Connections::Forget(int fd) {
  const std::lock_guard lock(mutex_);
  Erase(fd);
}

void Connections::Erase(int fd) {
  if (const auto gone = by_fd_.extract(fd)) by_address_.erase(gone.mapped()->address);
  metrics_.open = by_fd_.size();
}

void Connections::OnTransfer(std::size_t bytes) {
  const std::uint64_t step = memory_ / 16;
  if ((moved_.fetch_add(bytes, std::memory_order_relaxed) % step) + bytes >= step) on_growth_();
}

std::shared_ptr<Connections::Account> Connections::AccountOf(const std::string& peer) const {
  const auto found = by_address_.find(absl::StrReplaceAll(
      peer, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"%25", "%"}}));
  return found == by_address_.end() ? nullptr : found->second;
}

void Connections::Claim(const std::string& peer, std::uint64_t bytes) {
  constexpr std::uint64_t kUsualBuffers = std::uint64_t{8} << 20U;
  const std::lock_guard lock(mutex_);
  if (const std::shared_ptr<Account> account = AccountOf(peer)) {
    ClaimOn(account->fd, bytes);
    account->buffers = std::max(account->buffers, std::min(bytes, kUsualBuffers));
  }
}

std::shared_ptr<void> Connections::Owe(const std::string& peer, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<Account> account = AccountOf(peer);
  if (account == nullptr) return nullptr;
  account->unsent += bytes;
  return {nullptr, [account, bytes](void*) { account->unsent -= bytes; }};
}

void Connections::Review(std::uint64_t held, TimePoint now) {
  metrics_.memory = held;
  SetUnderPressure(held > memory_ / (UnderPressure() ? 8 : 4));
  if (UnderPressure()) {
    Shed(held, now);
    return;
  }
  // A flood may be over by the next review, and what was read meanwhile then tells whose it was.
  const std::lock_guard lock(mutex_);
  for (const auto& entry : by_fd_) ClaimOn(entry.first, UnclaimedOn(entry.first));
}

void Connections::CutOffAll() {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : by_fd_) CutOff(entry.first);
}

void Connections::Shed(std::uint64_t held, TimePoint now) {
  std::unique_lock lock(mutex_);
  // An upload that was cancelled is never claimed, so the accounts are held to what is possible.
  for (const auto& entry : by_fd_) {
    const std::uint64_t unclaimed = UnclaimedOn(entry.first);
    if (unclaimed > held) ClaimOn(entry.first, unclaimed - held);
  }
  if (held <= shedding_.threshold()) return;
  std::vector<Burden> open;
  open.reserve(by_fd_.size());
  for (const auto& [fd, account] : by_fd_) {
    open.push_back({fd, UnclaimedOn(fd) + account->unsent + account->buffers});
  }
  const std::vector<Burden> chosen = shedding_.Choose(std::move(open), {held, moved_, now});
  if (chosen.empty()) return;
  const std::string first = by_fd_.at(chosen.front().fd)->address;
  for (const Burden& each : chosen) {
    CutOff(each.fd);
    Erase(each.fd);
  }
  metrics_.shed += chosen.size();
  lock.unlock();
  if (!warnings_.Allows(now)) return;
  spdlog::warn(
      "closed {} of the connections, first {}: unfinished requests and unread replies held {} MiB, "
      "and connections.memory is {}",
      chosen.size(), first, held >> 20U, FormatBytes(memory_));
}

}  // namespace laneway
