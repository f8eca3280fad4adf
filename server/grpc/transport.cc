#include "server/grpc/transport.h"

#include <fcntl.h>
#include <grpcpp/security/server_credentials.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <limits>
#include <type_traits>

#include "core/base/status.h"
#include "server/net/tls.h"

namespace laneway {
namespace {

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> CredentialsFor(
    const std::optional<TlsConfig>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  LANEWAY_ASSIGN_OR_RETURN(const TlsTexts texts, ReadTlsFiles(*tls));
  grpc::SslServerCredentialsOptions options(
      tls->client_ca ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                     : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = texts.client_ca;
  options.pem_key_cert_pairs.push_back({texts.key, texts.cert});
  return grpc::SslServerCredentials(options);
}

void ApplyLimits(const ConnectionLimits& limits, grpc::ServerBuilder& builder) {
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, static_cast<int>(limits.calls));
  builder.AddChannelArgument(GRPC_ARG_MAX_METADATA_SIZE, static_cast<int>(limits.metadata));
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);  // Any number.
  const auto set_time = [&](const char* name, std::optional<Duration> time) {
    if (!time) return;
    builder.AddChannelArgument(name, static_cast<int>(*time / std::chrono::milliseconds(1)));
  };
  set_time(GRPC_ARG_KEEPALIVE_TIME_MS, limits.keepalive);
  set_time(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, limits.keepalive_timeout);
  // A connection that never speaks must not keep its place for long.
  set_time(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, limits.keepalive_timeout);
  set_time(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, limits.min_ping_interval);
  set_time(GRPC_ARG_MAX_CONNECTION_IDLE_MS, limits.max_idle);
  set_time(GRPC_ARG_MAX_CONNECTION_AGE_MS, limits.max_age);
  set_time(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, limits.max_age_grace);
}

// Current releases of gRPC cancel calls at random once 1,000 wait for a poller, and cancel any that
// has waited for 30 s. That takes no account of lanes, and gives no status that clients retry. The
// connection limits bound those calls instead. Older releases ignore these names, and lack macros
// for them.
void DisableLoadShedding(grpc::ServerBuilder& builder) {
  for (const char* name :
       {"grpc.server.max_pending_requests", "grpc.server.max_pending_requests_hard_limit",
        "grpc.server_max_unrequested_time_in_server"}) {
    builder.AddChannelArgument(name, std::numeric_limits<int>::max());
  }
}

}  // namespace

Transport::Inference::Inference() {
  const auto& service = *inference::ModelInferRequest::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    if (service.method(i)->name() != "ModelInfer") MarkMethodGeneric(i);
  }
}

absl::StatusOr<std::unique_ptr<Transport>> Transport::Listen(const Config& config) {
  LANEWAY_ASSIGN_OR_RETURN(const auto credentials, CredentialsFor(config.service.tls));
  auto transport = std::make_unique<Transport>();
  LANEWAY_ASSIGN_OR_RETURN(transport->listener, Listener::Bind(config.listen, "--listen"));
  transport->user_timeout = config.service.connections.keepalive_timeout;
  grpc::ServerBuilder builder;
  transport->acceptor = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  builder.SetMaxReceiveMessageSize(static_cast<int>(WireLimit(config.max_message)));
  ApplyLimits(config.service.connections, builder);
  DisableLoadShedding(builder);
  builder.RegisterService(&transport->inference);
  builder.RegisterAsyncGenericService(&transport->others);
  transport->queue = builder.AddCompletionQueue();
  transport->server = builder.BuildAndStart();
  if (transport->server != nullptr) return transport;
  return absl::UnavailableError(config.service.tls
                                    ? "gRPC refused the files of tls, as logged above"
                                    : "gRPC did not start, as logged above");
}

// gRPC sets no options on a socket that it is given.
void Transport::Serve(Fd connection) const {
  constexpr int kOn = 1;
  const auto timeout_ms = static_cast<unsigned>(user_timeout / std::chrono::milliseconds(1));
  setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  setsockopt(connection.get(), IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof timeout_ms);
  fcntl(connection.get(), F_SETFL, O_NONBLOCK);
  grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
  // Current releases of gRPC drop a connection that names no listener, though they do not use it.
  parameters.listener_fd = listener.sockets().front().get();
  parameters.fd = connection.Release();
  acceptor->HandleNewConnection(&parameters);
}

Payload PayloadOf(const grpc::ByteBuffer& wire) {
  std::vector<grpc::Slice> slices;
  Payload payload;
  if (!wire.Dump(&slices).ok()) return payload;  // The call had no message.
  for (grpc::Slice& slice : slices) {
    const absl::string_view bytes(reinterpret_cast<const char*>(slice.begin()), slice.size());
    // A tiny slice holds its bytes within itself, where they would not outlive a move.
    if (bytes.size() <= sizeof(grpc_slice)) {
      payload.bytes.Append(bytes);
    } else {
      payload.bytes.Append(absl::MakeCordFromExternal(bytes, [kept = std::move(slice)] {}));
    }
  }
  // Only the C buffer tells of compression, and a ByteBuffer is defined to be a pointer to one.
  static_assert(std::is_standard_layout_v<grpc::ByteBuffer> && sizeof wire == sizeof(void*));
  const grpc_byte_buffer* inner = *reinterpret_cast<grpc_byte_buffer* const*>(&wire);
  payload.compressed = inner->data.raw.compression != GRPC_COMPRESS_NONE;
  return payload;
}

grpc::CompletionQueue::NextStatus Transport::Step(bool wait) const {
  void* tag = nullptr;
  bool ok = false;
  const grpc::CompletionQueue::NextStatus status = queue->AsyncNext(
      &tag, &ok, wait ? gpr_inf_future(GPR_CLOCK_MONOTONIC) : gpr_time_0(GPR_CLOCK_MONOTONIC));
  if (status == grpc::CompletionQueue::GOT_EVENT) static_cast<CallEvent*>(tag)->Proceed(ok);
  return status;
}

}  // namespace laneway
