#include "server/http/event_loop.h"

#include <sys/epoll.h>

#include "server/http/connection.h"

namespace laneway::http {

EventLoop::EventLoop() : hang_ups_(context_, epoll_create1(EPOLL_CLOEXEC)) { AwaitHangUps(); }

void EventLoop::Start(const std::string& name, std::function<bool()> poll) {
  thread_ = std::jthread([this, name, poll = std::move(poll)] {
    NameThisThread(name);
    // One event at a time, or a busy connection would keep `poll` from being called.
    while (!context_.stopped()) poll() ? context_.poll_one() : context_.run_one();
  });
}

void EventLoop::Stop() {
  context_.stop();
  thread_ = {};
  for (const auto& [key, connection] : std::exchange(connections_, {})) connection->Close();
}

void EventLoop::Add(const std::shared_ptr<Connection>& connection, int fd) {
  connections_[connection.get()] = connection;
  epoll_event once{.events = EPOLLRDHUP | EPOLLONESHOT, .data = {.ptr = connection.get()}};
  if (epoll_ctl(hang_ups_.native_handle(), EPOLL_CTL_ADD, fd, &once) != 0) connection->Close();
  if (!ticking_) AwaitTick();
}

void EventLoop::Remove(Connection& connection, int fd) {
  epoll_ctl(hang_ups_.native_handle(), EPOLL_CTL_DEL, fd, nullptr);
  connections_.erase(&connection);
}

void EventLoop::LimitTo(std::size_t most, bool responding) {
  std::size_t count = 0;
  std::shared_ptr<Connection> first;
  for (const auto& [key, each] : connections_) {
    if (each->responding() != responding) continue;
    ++count;
    if (first == nullptr || each->deadline() < first->deadline()) first = each;
  }
  if (count > most) first->Close();
}

void EventLoop::AwaitHangUps() {
  hang_ups_.async_wait(boost::asio::posix::descriptor_base::wait_read, [this](ErrorCode) {
    for (epoll_event event{}; epoll_wait(hang_ups_.native_handle(), &event, 1, 0) == 1;) {
      static_cast<Connection*>(event.data.ptr)->OnHangUp();
    }
    AwaitHangUps();
  });
}

// One timer for all, since a timer for each read and write would cost a system call.
void EventLoop::AwaitTick() {
  ticking_ = !connections_.empty();
  if (!ticking_) return;
  tick_.expires_after(std::chrono::milliseconds(100));
  tick_.async_wait([this](ErrorCode) {
    const TimePoint now = Clock::now();
    std::vector<std::shared_ptr<Connection>> overdue;
    for (const auto& [key, each] : connections_) {
      if (now >= each->deadline()) overdue.push_back(each);
    }
    for (const auto& each : overdue) each->OnDeadline();
    AwaitTick();
  });
}

}  // namespace laneway::http
