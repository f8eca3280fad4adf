// What the calls in progress share. A call owns itself, and waits for the next of its kind.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>
#include <mutex>

#include "server/pool/task_thread.h"
#include "server/rpc/connections.h"
#include "server/rpc/inference.h"
#include "server/rpc/transport.h"

namespace laneway {

class StreamCall;

// The StreamCalls that are not over. Any thread may call anything.
class OpenCalls {
 public:
  void Add(const std::shared_ptr<StreamCall>& call);
  void Remove(const StreamCall& call);
  void Tick();

 private:
  std::mutex mutex_;
  absl::flat_hash_map<const StreamCall*, std::shared_ptr<StreamCall>> calls_;  // Guarded by mutex_.
};

struct CallSite : Admission {
  Transport& transport;
  Connections& connections;
  const ConnectionLimits& limits = state.config.service.connections;
  // The queue may shut down only when no call could still start an operation on it.
  std::atomic<int> live_calls = 0;
  std::atomic<bool> stopping = false;
  OpenCalls open_calls;
  TaskThread control{"control"};
};

class LiveCall {
 public:
  explicit LiveCall(CallSite& site) : site_(site) { ++site_.live_calls; }
  LiveCall(const LiveCall&) = delete;
  LiveCall& operator=(const LiveCall&) = delete;
  ~LiveCall() { --site_.live_calls; }

 private:
  CallSite& site_;
};

// Waits for ModelInfer calls until the transport's server shuts down.
void AwaitInferCalls(CallSite& site);

// These two keep the account of the call's connection. The first empties `wire`.
Payload TakePayload(CallSite& site, const grpc::ServerContext& context, grpc::ByteBuffer& wire,
                    bool streamed);
grpc::ByteBuffer ReplyBuffer(CallSite& site, const grpc::ServerContext& context, std::string wire,
                             bool streamed);
// Whether gRPC still holds any ReplyBuffer.
bool AnyReplyIsUnsent();

TimePoint DeadlineOf(const grpc::ServerContext& context, TimePoint now);
bool CarriesHeader(const grpc::ServerContext& context, const std::string& name,
                   const std::string& value);
// For a call that is about to be refused. A client with a retry policy waits that long.
void AskToRetryAfter(grpc::ServerContext& context, Duration wait);

}  // namespace laneway
