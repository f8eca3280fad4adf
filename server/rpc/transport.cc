#include "server/rpc/transport.h"

#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <climits>

#include "core/text.h"

namespace laneway {

absl::StatusOr<std::unique_ptr<Transport>> Transport::Listen(const Config& config) {
  auto transport = std::make_unique<Transport>();
  transport->address = config.listen;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(config.listen.ToString(), grpc::InsecureServerCredentials(),
                           &transport->address.port);
  // By default a second server would share a busy port, and take half of its connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // Well above max_message: typed contents are larger on the wire, and a refusal that Laneway makes
  // itself is counted and names the setting.
  constexpr std::uint64_t kEnvelope = std::uint64_t{4} << 20U;
  builder.SetMaxReceiveMessageSize(
      static_cast<int>(std::min<std::uint64_t>((2 * config.max_message) + kEnvelope, INT_MAX)));
  builder.RegisterService(&transport->inference);
  builder.RegisterService(&transport->control);
  transport->queue = builder.AddCompletionQueue();
  transport->server = builder.BuildAndStart();
  if (transport->server != nullptr) return transport;
  return absl::UnavailableError(
      Cat("cannot listen on ", config.listen.ToString(),
          ": the port is busy, or the address is not this machine's; --listen sets another"));
}

absl::Cord CordOf(const grpc::ByteBuffer& wire) {
  std::vector<grpc::Slice> slices;
  absl::Cord cord;
  if (!wire.Dump(&slices).ok()) return cord;  // The call had no message.
  for (grpc::Slice& slice : slices) {
    const absl::string_view bytes(reinterpret_cast<const char*>(slice.begin()), slice.size());
    // A tiny slice holds its bytes within itself, where they would not outlive a move.
    if (bytes.size() <= sizeof(grpc_slice)) {
      cord.Append(bytes);
    } else {
      cord.Append(absl::MakeCordFromExternal(bytes, [kept = std::move(slice)] {}));
    }
  }
  return cord;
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
