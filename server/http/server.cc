#include "server/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <deque>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/http/connection.h"
#include "server/net/tls.h"

namespace laneway::http {
namespace {

namespace ssl = boost::asio::ssl;

absl::StatusOr<ssl::context> TlsContextFor(const TlsConfig& config) try {
  LANEWAY_ASSIGN_OR_RETURN(const TlsTexts texts, ReadTlsFiles(config));
  ssl::context context(ssl::context::tls_server);
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  // For TLS 1.2, these are the ciphers that gRPC takes.
  SSL_CTX_set_cipher_list(context.native_handle(), "ECDHE+AESGCM");
  // No session is resumed, so every connection shows a certificate that is valid now.
  SSL_CTX_set_session_cache_mode(context.native_handle(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context.native_handle(), 0);
  context.set_options(SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  context.use_certificate_chain(boost::asio::buffer(texts.cert));
  context.use_private_key(boost::asio::buffer(texts.key), ssl::context::pem);
  if (config.client_ca) {
    context.add_certificate_authority(boost::asio::buffer(texts.client_ca));
    // As in gRPC, an authority need not be a root.
    X509_STORE_set_flags(SSL_CTX_get_cert_store(context.native_handle()),
                         X509_V_FLAG_PARTIAL_CHAIN);
    context.set_verify_mode(ssl::verify_peer | ssl::verify_fail_if_no_peer_cert);
  }
  return context;
} catch (const boost::system::system_error& error) {
  return absl::InvalidArgumentError(Cat("OpenSSL refused the files of tls: ", error.what()));
}

// HTTP has no pings, so TCP's own probes find a client that has vanished.
void SetSocketOptions(const Fd& socket, const ConnectionLimits& limits) {
  const auto set = [&](int level, int name, std::int64_t wide) {
    const auto value = static_cast<int>(wide);
    setsockopt(socket.get(), level, name, &value, sizeof value);
  };
  const auto seconds = [](Duration time) {
    constexpr std::int64_t kKernelLimit = 32767;
    return std::clamp<std::int64_t>(time / std::chrono::seconds(1), 1, kKernelLimit);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, seconds(limits.keepalive));
  set(IPPROTO_TCP, TCP_KEEPINTVL, seconds(limits.keepalive_timeout / 4));
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, limits.keepalive_timeout / std::chrono::milliseconds(1));
}

class BeastServer final : public Server {
 public:
  BeastServer(Listener listener, ServerOptions options, Handler& handler,
              std::optional<ssl::context> tls)
      : listener_(std::move(listener)),
        options_(std::move(options)),
        tls_(std::move(tls)),
        shared_{options_, handler, options_.bulk_thread ? quick_.emplace() : bulk_, bulk_,
                tls_ ? &*tls_ : nullptr} {
    for (const Fd& socket : listener_.sockets()) {
      Accept(socket, listening_.emplace_back(bulk_.context(), socket.get()));
    }
    if (quick_) bulk_.Start(options_.thread_name + "-bulk", [] { return false; });
    shared_.quick.Start(options_.thread_name, [&handler] { return handler.Poll(); });
  }
  BeastServer(const BeastServer&) = delete;
  BeastServer& operator=(const BeastServer&) = delete;

  ~BeastServer() override {
    Stop();
    for (Descriptor& each : listening_) each.release();
  }

  [[nodiscard]] const Address& address() const override { return listener_.address(); }
  [[nodiscard]] bool responding() const override { return shared_.responding != 0; }

  void Stop() override {
    bulk_.Stop();
    if (quick_) quick_->Stop();
    listener_.Shut();
  }

 private:
  using Descriptor = boost::asio::posix::stream_descriptor;

  void Accept(const Fd& listening, Descriptor& watched) {
    watched.async_wait(Descriptor::wait_read, [this, &listening, &watched](ErrorCode) {
      if (Fd accepted = Listener::AcceptFrom(listening); accepted.valid()) {
        Serve(std::move(accepted));
      }
      Accept(listening, watched);
    });
  }

  void Serve(Fd accepted) {
    std::shared_ptr<ClientSocket> account;
    if (options_.connections != nullptr) {
      account = options_.connections->Admit(accepted, Protocol::kHttp);
      if (account == nullptr) return;
    }
    SetSocketOptions(accepted, options_.limits);
    std::make_shared<Connection>(shared_, std::move(account))->Start(std::move(accepted));
    if (options_.places) bulk_.LimitTo(options_.places->requesting, false);
  }

  const Listener listener_;
  const ServerOptions options_;
  std::optional<ssl::context> tls_;
  // A TLS stream keeps timers on the loop where it began, so this one is destroyed last.
  EventLoop bulk_;
  std::optional<EventLoop> quick_;
  std::deque<Descriptor> listening_;  // They borrow the listener's sockets.
  ServerContext shared_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Listener listener, ServerOptions options,
                                                      Handler& handler) {
  std::optional<ssl::context> tls;
  if (options.tls) {
    LANEWAY_ASSIGN_OR_RETURN(tls, TlsContextFor(*options.tls));
  }
  return std::make_unique<BeastServer>(std::move(listener), std::move(options), handler,
                                       std::move(tls));
}

}  // namespace laneway::http
