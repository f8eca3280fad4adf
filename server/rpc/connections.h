// Holds clients' connections to their limits on number and memory.
//
// gRPC limits neither. It even receives the whole of a message before it looks at the size, and its
// resource quota ends calls at random, cheap ones too. So once the allocator shows a quarter of the
// limit in use, Laneway keeps an account of roughly what each connection adds, and near the limit
// it closes those with the most. Until then messages take no lock for it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "core/clock.h"
#include "server/rpc/shedding.h"
#include "server/rpc/socket_watch.h"
#include "server/rpc/throttle.h"
#include "server/state.h"

namespace laneway {

// Any thread may call anything. A process has one at most. A `peer` is gRPC's name for a client.
class Connections final : private SocketOwner {
 public:
  // Those to `port`. `on_growth` is called when so many bytes have moved that Review should not
  // wait.
  Connections(ServerState& state, int port, std::function<void()> on_growth);
  Connections(const Connections&) = delete;
  Connections& operator=(const Connections&) = delete;
  ~Connections();

  // Whether the next two must be told of a message. A stream's replies share writes, so its
  // messages are told of whatever their size.
  [[nodiscard]] static bool Traces(std::uint64_t bytes, bool streamed) {
    return (streamed || bytes >= kUntracedMessage) && UnderPressure();
  }
  // A request has come whole, and is no longer its connection's burden.
  void Claim(const std::string& peer, std::uint64_t bytes);
  // A reply is the connection's burden for as long as the result lives.
  std::shared_ptr<void> Owe(const std::string& peer, std::uint64_t bytes);
  void OnTransfer(std::size_t bytes) override;

  // Takes note that they hold this much together, and closes some if it is too much.
  void Review(std::uint64_t held, TimePoint now);
  void CutOffAll();

 private:
  struct Account {
    int fd = -1;
    std::string address;
    std::uint64_t buffers = 0;  // gRPC keeps room for as much as a connection has sent at once.
    std::atomic<std::uint64_t> unsent = 0;
  };

  bool Admit(int fd) override;
  void Forget(int fd) override;
  void Erase(int fd);
  void Shed(std::uint64_t held, TimePoint now);
  [[nodiscard]] std::shared_ptr<Account> AccountOf(const std::string& peer) const;

  ConnectionMetrics& metrics_;
  const int port_;
  const std::uint64_t most_;
  const std::uint64_t memory_;
  const std::function<void()> on_growth_;
  std::atomic<std::uint64_t> moved_ = 0;
  Throttle warnings_{2};

  std::mutex mutex_;  // Guards the rest, and each account's `buffers`.
  absl::flat_hash_map<int, std::shared_ptr<Account>> by_fd_;
  absl::flat_hash_map<std::string, std::shared_ptr<Account>> by_address_;
  Shedding shedding_;
};

}  // namespace laneway
