#include "server/grpc/calls.h"

#include <algorithm>
#include <random>

#include "core/base/text.h"
#include "server/grpc/decode.h"
#include "server/grpc/reply_cork.h"
#include "server/grpc/transfer_hook.h"

namespace laneway {
namespace {

// Not the environment's, since gRPC may keep a reply for longer than that lives.
std::atomic<int> unsent_replies = 0;

TimePoint DeadlineOf(const grpc::ServerContext& context, TimePoint now) {
  const auto deadline = context.deadline();
  if (deadline == std::chrono::system_clock::time_point::max()) return TimePoint::max();
  return now +
         std::min<Duration>(deadline - std::chrono::system_clock::now(), std::chrono::years(1));
}

}  // namespace

std::string RandomName() {
  std::random_device random;
  return Cat(random(), '-', random(), '-', random());
}

void GrpcSink::Submit(CallEnvironment& environment, Payload payload) {
  const TimePoint received = Clock::now();
  Request request = DecodeRequest(std::move(payload), environment.server.config.max_message,
                                  [this](const std::string& id) {
                                    id_ = id;
                                    OnId();
                                  });
  if (request.model == environment.keep_warm_model) {
    const std::string none;
    Write({none, 0, none, {}, {}, {}, {}, {}, none});
    return;
  }
  environment.traffic.NoteArrival(received);
  environment.service.Submit(std::move(request), *this, received, DeadlineOf(context(), received));
}

bool GrpcSink::HasHeader(const std::string& name, const std::string& value) const {
  return CarriesHeader(context(), name, value);
}

bool AnyReplyIsUnsent() { return unsent_replies != 0; }

Payload TakePayload(CallEnvironment& environment, const grpc::ServerContext& context,
                    grpc::ByteBuffer& wire) {
  const std::size_t bytes = wire.Length();
  if (bytes > kMaxInlineCopy) TransferHook::WarnOfSlowWork();  // It comes in a thousand pieces.
  if (environment.connections.under_pressure())
    environment.connections.SettleRequest(context.peer(), bytes);
  Payload payload = PayloadOf(wire);
  wire.Clear();
  return payload;
}

grpc::ByteBuffer ReplyBuffer(CallEnvironment& environment, const grpc::ServerContext& context,
                             std::string wire) {
  struct Owned {
    std::string bytes;
    std::shared_ptr<void> charge;
  };
  auto* owned = new Owned{std::move(wire)};
  const std::size_t size = owned->bytes.size();
  if (size > kMaxInlineCopy) environment.monitor.NoteLargeTransfer();
  if (environment.connections.under_pressure())
    owned->charge =
        environment.connections.ChargeReply(environment.connections.Find(context.peer()), size);
  ReplyCork::BeforeReply([&] { return environment.connections.Find(context.peer()); });
  ++unsent_replies;
  const auto release = [](void* done) {
    delete static_cast<Owned*>(done);
    --unsent_replies;
  };
  const grpc::Slice slice(owned->bytes.data(), size, release, owned);
  return {&slice, 1};
}

bool CarriesHeader(const grpc::ServerContext& context, const std::string& name,
                   const std::string& value) {
  const auto [first, last] = context.client_metadata().equal_range(name);
  return std::any_of(first, last, [&](const auto& each) { return each.second == value; });
}

void AskToRetryAfter(grpc::ServerContext& context, Duration wait) {
  context.AddTrailingMetadata("grpc-retry-pushback-ms",
                              std::to_string(wait / std::chrono::milliseconds(1)));
}

}  // namespace laneway
