#include "server/http/connection.h"

#include <absl/strings/str_cat.h>
#include <sys/socket.h>

#include <array>
#include <boost/asio/post.hpp>
#include <boost/beast/core/buffers_to_string.hpp>
#include <ctime>

#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway::http {
namespace {

// A request or a response over this size moves on the bulk thread. A client must also move this
// much within each keepalive_timeout.
constexpr std::size_t kLargeMessage = std::size_t{64} << 10U;
constexpr std::size_t kQuickRead = std::size_t{16} << 10U;
constexpr std::size_t kBulkTransfer = std::size_t{256} << 10U;

std::string HttpDate() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%a, %d %b %Y %H:%M:%S GMT",
                                     gmtime_r(&now, &parts))};
}

std::string FormatHead(const HttpResponse& response) {
  boost::beast::http::fields fields;
  fields.insert("Date", HttpDate());
  fields.insert("Content-Type", response.content_type);
  fields.insert("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) fields.insert(name, value);
  const boost::beast::http::fields::writer writer(fields, 11,
                                                  static_cast<unsigned>(response.status));
  return boost::beast::buffers_to_string(writer.get());
}

}  // namespace

// NOLINTBEGIN(bugprone-unused-return-value): Asio's calls also return the error that they store.

void Connection::Completion::operator()(ErrorCode error, std::size_t bytes) const {
  if (self->state_ == State::kClosed) return;
  self->error_ = error;
  self->transferred_ = bytes;
  ((*self).*step)();
}

void Connection::Start(Fd socket) {
  RestartDeadline();
  Attach(server_.bulk, std::move(socket));
  if (state_ == State::kClosed) return;
  if (server_.tls == nullptr) {
    ContinueOn(server_.quick, &Connection::BeginRequest);
    return;
  }
  tls_.emplace(*socket_, *server_.tls);
  tls_->async_handshake(boost::asio::ssl::stream_base::server, Then(&Connection::OnHandshake));
}

void Connection::Attach(EventLoop& loop, Fd socket) {
  loop_ = &loop;
  // The TLS stream refers to the socket, which is always made in the same place. The protocol
  // matters only to addresses, which are never asked for.
  socket_.emplace(loop.context()).assign(boost::asio::ip::tcp::v6(), socket.get(), error_);
  if (!error_) {
    loop.Add(shared_from_this(), socket.Release());
    return;
  }
  shutdown(socket.get(), SHUT_RDWR);
  Close();
}

void Connection::ContinueOn(EventLoop& loop, Step step) {
  if (&loop == loop_) {
    (this->*step)();
    return;
  }
  const Completion next = Then(step);
  loop_->Remove(*this, socket_->native_handle());
  Fd socket(socket_->release(error_));
  socket_.reset();
  boost::asio::post(loop.context(), [next, &loop, socket = std::move(socket)]() mutable {
    next.self->Attach(loop, std::move(socket));
    next();
  });
}

void Connection::RestartDeadline() {
  deadline_ = Clock::now() + server_.options.limits.keepalive_timeout;
  moved_in_time_ = 0;
}

void Connection::NoteProgress() {
  moved_in_time_ += transferred_;
  if (moved_in_time_ < kLargeMessage) return;
  RestartDeadline();
  if (server_.options.monitor != nullptr) server_.options.monitor->NoteLargeTransfer();
}

void Connection::OnHangUp() {
  hung_up_ = true;
  if (const auto notify = std::exchange(on_client_gone_, nullptr)) notify();
}

void Connection::OnClientGone(std::function<void()> notify) {
  on_client_gone_ = std::move(notify);
  if (hung_up_) OnHangUp();
}

void Connection::OnDeadline() {
  if (state_ == State::kReading) {
    socket_->cancel(error_);  // OnRead then tells the client.
  } else {
    Close();
  }
}

// The buffers stay until it is destroyed, since an operation that has begun may yet use them.
void Connection::Close() {
  const State before = std::exchange(state_, State::kClosed);
  if (before == State::kClosed) return;
  const std::shared_ptr<Connection> self = shared_from_this();
  if (before == State::kResponding) --server_.responding;
  loop_->Remove(*this, socket_->native_handle());
  // Connections holds the socket too, and lets go of it once it is shut down.
  socket_->shutdown(Socket::shutdown_both, error_);
  socket_->close(error_);
  std::vector<Piece> dropped;
  {
    const MutexLock lock(mutex_);
    dropping_ = true;
    dropped.swap(outbox_);
  }
  OnHangUp();
}

void Connection::OnHandshake() {
  if (error_) {
    Close();
    return;
  }
  RestartDeadline();
  ContinueOn(server_.quick, &Connection::BeginRequest);
}

void Connection::BeginRequest() {
  request_.emplace(server_.options);
  head_sent_ = last_framed_ = false;
  if (input_.capacity() > 2 * kQuickRead) input_.shrink_to_fit();
  input_.size() == 0 ? Read() : Parse();
}

void Connection::Read() {
  const bool large = request_->expected_bytes() > kLargeMessage;
  if (large && loop_ != &server_.bulk) {
    ContinueOn(server_.bulk, &Connection::Read);
    return;
  }
  // A request that stalls early must not keep a large buffer.
  const auto room = input_.prepare(
      std::clamp<std::uint64_t>(request_->consumed_bytes() / 4, kQuickRead, kBulkTransfer));
  tls_ ? tls_->async_read_some(room, Then(&Connection::OnRead))
       : socket_->async_read_some(room, Then(&Connection::OnRead));
}

void Connection::OnRead() {
  if (state_ == State::kReading && Clock::now() >= deadline_) {
    Refuse(408, Cat("the request came too slowly: connections.keepalive_timeout is ",
                    FormatDuration(server_.options.limits.keepalive_timeout)));
  } else if (error_) {
    Close();
  } else {
    input_.commit(transferred_);
    if (request_->has_head()) NoteProgress();
    Parse();
  }
}

void Connection::Parse() {
  if (std::exchange(state_, State::kReading) == State::kIdle) RestartDeadline();
  if (const auto refusal = request_->Parse(input_)) {
    Refuse(refusal->status, refusal->cause);
  } else if (request_->done()) {
    BeginResponse();
    keep_alive_ = request_->keep_alive();
    server_.handler.Handle(request_->TakeRequest(), shared_from_this());
    Flush();
  } else if (std::optional<HttpResponse> response = Screen()) {
    RespondEarly(*std::move(response));
  } else if (request_->TakeExpectation()) {
    AddOutput("HTTP/1.1 100 Continue\r\n\r\n");
    Write();
  } else {
    if (account_ != nullptr) account_->buffers = request_->consumed_bytes() + input_.capacity();
    Read();
  }
}

void Connection::BeginResponse() {
  state_ = State::kResponding;
  ++server_.responding;
  if (account_ != nullptr) account_->buffers = 0;
}

// A small request is read whole even if it will be refused, so that its connection can stay.
std::optional<HttpResponse> Connection::Screen() {
  if (request_->body_bytes() <= kLargeMessage) return std::nullopt;
  return server_.handler.Screen(request_->head(), request_->body_bytes());
}

void Connection::Refuse(int status, const std::string& cause) {
  std::optional<HttpResponse> response = server_.handler.Refuse(request_->head(), status, cause);
  response ? RespondEarly(*std::move(response)) : Close();
}

void Connection::RespondEarly(HttpResponse response) {
  request_->TakeRequest();  // Nothing counts its body any longer, and so it must not stay.
  BeginResponse();
  keep_alive_ = false;
  refused_ = true;
  Send(std::move(response));
  Flush();
}

void Connection::Send(HttpResponse response) {
  Enqueue({.response = std::move(response), .whole = true, .last = true});
}

void Connection::SendPart(HttpResponse part, bool last, std::shared_ptr<void> held) {
  Enqueue({.response = std::move(part), .last = last, .held = std::move(held)});
}

std::shared_ptr<void> Connection::Charge(std::uint64_t bytes) {
  if (account_ == nullptr) return nullptr;
  if (bytes > kLargeMessage) server_.options.monitor->NoteLargeTransfer();
  return server_.options.connections->ChargeReply(account_, bytes);
}

void Connection::Enqueue(Piece piece) {
  piece.charge = Charge(piece.response.body.size());
  EventLoop* loop = nullptr;
  {
    const MutexLock lock(mutex_);
    if (dropping_) return;
    outbox_.push_back(std::move(piece));
    loop = std::exchange(waiting_on_, nullptr);
  }
  if (loop != nullptr) boost::asio::post(loop->context(), Then(&Connection::Flush));
}

void Connection::Flush() {
  deadline_ = TimePoint::max();
  {
    const MutexLock lock(mutex_);
    writing_.swap(outbox_);
    if (writing_.empty()) {
      waiting_on_ = loop_;
      return;
    }
  }
  std::size_t bytes = 0;
  for (Piece& piece : writing_) {
    bytes += piece.response.body.size();
    Frame(piece);
  }
  RestartDeadline();
  if (const auto& places = server_.options.places) loop_->LimitTo(places->responding, true);
  ContinueOn(bytes > kLargeMessage ? server_.bulk : *loop_, &Connection::Write);
}

void Connection::Frame(Piece& piece) {
  HttpResponse& response = piece.response;
  // A client of HTTP/1.0 knows no chunks, and reads a stream until its connection ends.
  const bool chunked = !piece.whole && !request_->is_http_1_0();
  if (!std::exchange(head_sent_, true)) {
    const std::optional<Duration> max_age = server_.options.limits.max_age;
    keep_alive_ = keep_alive_ && (piece.whole || chunked) && server_.handler.KeepsConnections() &&
                  !(max_age && Clock::now() - opened_ >= *max_age);
    if (piece.whole) {
      response.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    }
    if (chunked) response.headers.emplace_back("Transfer-Encoding", "chunked");
    if (!keep_alive_ || request_->is_http_1_0()) {
      response.headers.emplace_back("Connection", keep_alive_ ? "keep-alive" : "close");
    }
    AddOutput(FormatHead(response));
  }
  last_framed_ = piece.last;
  if (request_->is_head()) return;
  if (response.body.size() != 0) {
    if (chunked) AddOutput(absl::StrCat(absl::Hex(response.body.size()), "\r\n"));
    response.body.Drain([this](std::string block) { AddOutput(std::move(block)); });
    if (chunked) AddOutput("\r\n");
  }
  if (chunked && piece.last) AddOutput("0\r\n\r\n");
}

// Small texts are joined, so that they take one system call and one TLS record.
void Connection::AddOutput(std::string text) {
  if (!output_.empty() && output_.back().size() + text.size() <= kLargeMessage) {
    output_.back() += text;
  } else {
    output_.push_back(std::move(text));
  }
}

void Connection::Write() {
  if (output_index_ < output_.size()) {
    const boost::asio::const_buffer rest =
        boost::asio::buffer(output_[output_index_]) + output_offset_;
    const boost::asio::const_buffer next(rest.data(), std::min(rest.size(), kBulkTransfer));
    tls_ ? tls_->async_write_some(next, Then(&Connection::OnWritten))
         : socket_->async_write_some(next, Then(&Connection::OnWritten));
    return;
  }
  output_.clear();
  output_index_ = 0;
  writing_.clear();
  if (state_ == State::kReading) {
    Read();
  } else {
    last_framed_ ? EndResponse() : Flush();
  }
}

void Connection::OnWritten() {
  if (error_) {
    Close();
    return;
  }
  NoteProgress();
  output_offset_ += transferred_;
  if (output_offset_ == output_[output_index_].size()) {
    ++output_index_;
    output_offset_ = 0;
  }
  Write();
}

void Connection::EndResponse() {
  --server_.responding;
  on_client_gone_ = nullptr;
  if (keep_alive_) {
    state_ = State::kIdle;
    const std::optional<Duration> max_idle = server_.options.limits.max_idle;
    deadline_ = max_idle ? Clock::now() + *max_idle : TimePoint::max();
    ContinueOn(server_.quick, &Connection::BeginRequest);
    return;
  }
  state_ = State::kClosing;
  RestartDeadline();
  if (refused_ || input_.size() != 0) {
    socket_->shutdown(Socket::shutdown_send, error_);
    ContinueOn(server_.bulk, &Connection::Linger);
  } else if (tls_) {
    tls_->async_shutdown(Then(&Connection::Close));
  } else {
    Close();
  }
}

// Discards what the client still sends. Closing now would reset the connection, and a client that
// writes its whole request before it reads would never see why it was refused.
void Connection::Linger() {
  if (error_) {
    Close();
    return;
  }
  input_.clear();
  socket_->async_read_some(input_.prepare(kQuickRead), Then(&Connection::Linger));
}

// NOLINTEND(bugprone-unused-return-value)

}  // namespace laneway::http
