// One client's connection to an HTTP server: a request, its response, and then the next request.
#pragma once

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "core/base/mutex.h"
#include "server/http/event_loop.h"
#include "server/http/request_parser.h"

namespace laneway::http {

// What a server's connections share. Without a bulk thread, the two loops are one.
struct ServerContext {
  const ServerOptions& options;
  Handler& handler;
  EventLoop& quick;
  EventLoop& bulk;
  boost::asio::ssl::context* tls;
  std::atomic<int> responding = 0;
};

// It has at most one operation in progress, and between operations it may move to the other loop.
// Apart from Responder's calls, only the thread of the loop that it is on may call it.
class Connection final : public Responder, public std::enable_shared_from_this<Connection> {
 public:
  // `account` is null if the server keeps none.
  Connection(ServerContext& server, std::shared_ptr<ClientSocket> account)
      : server_(server), account_(std::move(account)) {}

  // On the bulk loop.
  void Start(Fd socket);
  void OnHangUp();
  void OnDeadline();
  void Close();

  [[nodiscard]] TimePoint deadline() const { return deadline_; }
  [[nodiscard]] bool responding() const { return state_ == State::kResponding; }

  void Send(HttpResponse response) override;
  void SendPart(HttpResponse part, bool last, std::shared_ptr<void> held) override;
  std::shared_ptr<void> Charge(std::uint64_t bytes) override;
  void OnClientGone(std::function<void()> notify) override;

 private:
  using Socket = boost::asio::basic_stream_socket<boost::asio::ip::tcp,
                                                  boost::asio::io_context::executor_type>;
  using Step = void (Connection::*)();

  enum class State : std::uint8_t { kIdle, kReading, kResponding, kClosing, kClosed };

  // The one type of completion handler, so that each of Asio's operations is compiled once.
  struct Completion {
    void operator()(ErrorCode error = {}, std::size_t bytes = 0) const;

    std::shared_ptr<Connection> self;
    Step step;
  };

  struct Piece {
    HttpResponse response;
    bool whole = false;
    bool last = false;
    std::shared_ptr<void> held;
    std::shared_ptr<void> charge;
  };

  Completion Then(Step step) { return {shared_from_this(), step}; }
  void Attach(EventLoop& loop, Fd socket);
  // Takes `step` on `loop`, at once if the connection is there already.
  void ContinueOn(EventLoop& loop, Step step);
  void NoteProgress();
  void RestartDeadline();

  void OnHandshake();
  void BeginRequest();
  void Read();
  void OnRead();
  void Parse();
  void BeginResponse();
  std::optional<HttpResponse> Screen();
  void Refuse(int status, const std::string& cause);
  void RespondEarly(HttpResponse response);

  void Enqueue(Piece piece);
  void Flush();
  void Frame(Piece& piece);
  void AddOutput(std::string text);
  void Write();
  void OnWritten();
  void EndResponse();
  void Linger();

  ServerContext& server_;
  const std::shared_ptr<ClientSocket> account_;
  const TimePoint opened_ = Clock::now();
  EventLoop* loop_ = nullptr;
  std::optional<Socket> socket_;  // Empty on the way between loops.
  std::optional<boost::asio::ssl::stream<Socket&>> tls_;
  State state_ = State::kIdle;
  bool hung_up_ = false;
  TimePoint deadline_;
  std::uint64_t moved_in_time_ = 0;  // Since the deadline was set.
  // The result of the latest operation.
  ErrorCode error_;
  std::size_t transferred_ = 0;

  boost::beast::flat_buffer input_;
  std::optional<RequestParser> request_;
  std::function<void()> on_client_gone_;

  bool keep_alive_ = false;
  bool refused_ = false;  // Whether the request was answered before it had been read whole.
  bool head_sent_ = false;
  bool last_framed_ = false;
  std::vector<std::string> output_;
  std::size_t output_index_ = 0;  // With the next, how much of `output_` has been written.
  std::size_t output_offset_ = 0;
  std::vector<Piece> writing_;  // Those that `output_` was made of.

  Mutex mutex_;
  std::vector<Piece> outbox_ ABSL_GUARDED_BY(mutex_);
  EventLoop* waiting_on_ ABSL_GUARDED_BY(mutex_) = nullptr;  // Set while it waits for a piece.
  bool dropping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace laneway::http
