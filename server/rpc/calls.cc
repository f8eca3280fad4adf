#include "server/rpc/calls.h"

#include <algorithm>

#include "server/rpc/socket_watch.h"

namespace laneway {
namespace {

// Not the site's, since gRPC may keep a reply for longer than that lives.
std::atomic<int> unsent_replies = 0;

}  // namespace

bool AnyReplyIsUnsent() { return unsent_replies != 0; }

Payload TakePayload(CallSite& site, const grpc::ServerContext& context, grpc::ByteBuffer& wire,
                    bool streamed) {
  const std::size_t bytes = wire.Length();
  if (bytes > kLargestInlineCopy) WarnOfSlowWork();  // It comes in a thousand pieces.
  if (Connections::Traces(bytes, streamed)) site.connections.Claim(context.peer(), bytes);
  Payload payload = PayloadOf(wire);
  wire.Clear();
  return payload;
}

grpc::ByteBuffer ReplyBuffer(CallSite& site, const grpc::ServerContext& context, std::string wire,
                             bool streamed) {
  struct Owned {
    std::string bytes;
    std::shared_ptr<void> debt;
  };
  auto* owned = new Owned{std::move(wire)};
  const std::size_t size = owned->bytes.size();
  if (size >= kUntracedMessage) site.connections.OnTransfer(size);
  if (Connections::Traces(size, streamed)) owned->debt = site.connections.Owe(context.peer(), size);
  ++unsent_replies;
  const auto release = [](void* done) {
    delete static_cast<Owned*>(done);
    --unsent_replies;
  };
  const grpc::Slice slice(owned->bytes.data(), size, release, owned);
  return {&slice, 1};
}

TimePoint DeadlineOf(const grpc::ServerContext& context, TimePoint now) {
  const auto deadline = context.deadline();
  if (deadline == std::chrono::system_clock::time_point::max()) return TimePoint::max();
  return now +
         std::min<Duration>(deadline - std::chrono::system_clock::now(), std::chrono::years(1));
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
