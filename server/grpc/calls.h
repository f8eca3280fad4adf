// What the calls in progress share. A call owns itself, and waits for the next of its kind.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <atomic>
#include <memory>

#include "core/base/task_thread.h"
#include "server/grpc/transport.h"
#include "server/net/memory_monitor.h"
#include "server/protocol/live_count.h"
#include "server/service/server_view.h"

namespace laneway {

class StreamCall;

// The StreamCalls that are not over. Any thread may call anything.
class OpenCalls {
 public:
  void Add(const std::shared_ptr<StreamCall>& call);
  void Remove(const StreamCall& call);
  void Tick();

 private:
  Mutex mutex_;
  absl::flat_hash_map<const StreamCall*, std::shared_ptr<StreamCall>> calls_
      ABSL_GUARDED_BY(mutex_);
};

std::string RandomName();

struct CallEnvironment {
  Service& service;
  const ServerView& server;
  ModelControlQueue& requests;
  Transport& transport;
  Connections& connections;
  MemoryMonitor& monitor;
  const ConnectionLimits& limits = server.config.service.connections;
  Linger traffic;  // Of this port alone.
  // The model that KeepWarm's calls name. No client can guess it.
  const std::string keep_warm_model = RandomName();
  // The queue may shut down only when no call could still start an operation on it.
  std::atomic<int> live_calls = 0;
  std::atomic<bool> stopping = false;
  OpenCalls open_calls;
  TaskThread admin{"admin"};
};

// One inference request of either kind of call.
class GrpcSink : public Sink {
 public:
  // Decodes the request and submits it. The sink may be gone by the time that this returns.
  void Submit(CallEnvironment& environment, Payload payload);

 protected:
  [[nodiscard]] virtual const grpc::ServerContext& context() const = 0;
  // Comes before the answer, and perhaps twice, if the request has an id.
  virtual void OnId() {}
  [[nodiscard]] const std::string& id() const { return id_; }

 private:
  [[nodiscard]] bool HasHeader(const std::string& name, const std::string& value) const final;
  [[nodiscard]] std::string_view RequestId() const final { return id_; }

  std::string id_;
};

// Waits for ModelInfer calls until the transport's server shuts down.
void AwaitInferCalls(CallEnvironment& environment);

// These two keep the account of the call's connection. The first empties `wire`.
Payload TakePayload(CallEnvironment& environment, const grpc::ServerContext& context,
                    grpc::ByteBuffer& wire);
grpc::ByteBuffer ReplyBuffer(CallEnvironment& environment, const grpc::ServerContext& context,
                             std::string wire);
// Whether gRPC still holds any ReplyBuffer.
bool AnyReplyIsUnsent();

bool CarriesHeader(const grpc::ServerContext& context, const std::string& name,
                   const std::string& value);
// For a call that is about to be refused. A client with a retry policy waits that long.
void AskToRetryAfter(grpc::ServerContext& context, Duration wait);

}  // namespace laneway
