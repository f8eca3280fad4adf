// One thread of an HTTP server, with the connections that are on it for now.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace laneway::http {

class Connection;

// Only its own thread may call Add, Remove and LimitTo.
class EventLoop {
 public:
  EventLoop();

  // `poll` is called between events. The thread sleeps only after it has returned false.
  void Start(const std::string& name, std::function<bool()> poll);
  // Ends the thread, and then closes the connections.
  void Stop();

  // From now on the connection is told of its client's hang-up, and of the time.
  void Add(const std::shared_ptr<Connection>& connection, int fd);
  void Remove(Connection& connection, int fd);
  // Among the connections that are responding, or among the others, closes the one with the
  // earliest deadline if there are more than `most`.
  void LimitTo(std::size_t most, bool responding);

  [[nodiscard]] boost::asio::io_context& context() { return context_; }

 private:
  void AwaitHangUps();
  void AwaitTick();

  boost::asio::io_context context_{1};
  // An epoll set. Asio could tell of a hang-up only by reading, which a request that waits behind
  // the present one would prevent.
  boost::asio::posix::stream_descriptor hang_ups_;
  boost::asio::steady_timer tick_{context_};
  bool ticking_ = false;
  absl::flat_hash_map<Connection*, std::shared_ptr<Connection>> connections_;
  std::jthread thread_;
};

}  // namespace laneway::http
