// Holds clients' connections, on both ports together, to their limits on number and memory.
//
// gRPC limits neither. It even receives the whole of a message before it looks at the size, and its
// resource quota ends calls at random, cheap ones too. So once the allocator shows a quarter of the
// limit in use, Laneway keeps an account of roughly what each connection adds, and near the limit
// it closes those with the most.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <string>

#include "core/base/mutex.h"
#include "core/base/published.h"
#include "server/config/config.h"
#include "server/metrics/metrics.h"
#include "server/net/client_socket.h"
#include "server/net/eviction.h"
#include "server/net/file_limit.h"
#include "server/net/log_throttle.h"

namespace laneway {

// Any thread may call anything. The calls that messages make take no lock. A `peer` is gRPC's name
// for a client.
class Connections {
 public:
  Connections(const Config& config, ConnectionMetrics& metrics);

  // Null if there are too many. The caller then closes it, and no library sees it. Otherwise it
  // keeps its place until it is shut down.
  std::shared_ptr<ClientSocket> Admit(const Fd& accepted, Protocol protocol);
  // Null if it has closed.
  [[nodiscard]] std::shared_ptr<ClientSocket> Find(const std::string& peer) const;

  // Whether connections hold so much memory that the next two must be told of every gRPC message.
  [[nodiscard]] bool under_pressure() const { return pressure_.load(std::memory_order_relaxed); }
  // A request has come whole, and no longer counts against its connection.
  void SettleRequest(const std::string& peer, std::uint64_t bytes) const;
  // A reply counts against its connection for as long as the result lives. `socket` may be null.
  std::shared_ptr<void> ChargeReply(const std::shared_ptr<ClientSocket>& socket,
                                    std::uint64_t bytes);

  // Takes note that they hold this much together, and closes some if it is too much.
  void Review(std::uint64_t held, TimePoint now);
  void CutOffGrpc() const;
  void CountKeepWarmCall() { ++metrics_.keep_warm_calls; }

 private:
  using Sockets = absl::flat_hash_map<std::string, std::shared_ptr<ClientSocket>>;  // By address.

  void ForgetClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Publish() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evict(std::uint64_t held, TimePoint now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  ConnectionMetrics& metrics_;
  const ConnectionRoom room_;
  const std::uint64_t memory_;
  const Fd hang_ups_;  // An epoll set. gRPC shuts a socket down before it closes it.
  std::atomic<bool> pressure_ = false;
  std::atomic<std::uint64_t> moved_ = 0;  // Bytes read and written under pressure.
  LogThrottle warnings_{2};
  Published<Sockets> by_address_;  // gRPC's only, since one address may connect to both ports.

  Mutex mutex_;
  absl::flat_hash_map<int, std::shared_ptr<ClientSocket>> by_fd_ ABSL_GUARDED_BY(mutex_);
  Eviction eviction_ ABSL_GUARDED_BY(mutex_);
  TimePoint next_settlement_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace laneway
