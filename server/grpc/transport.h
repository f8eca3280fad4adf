// gRPC's side of a server: its listener, services and completion queue.
#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/cord.h>
#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <memory>

#include "proto/inference.grpc.pb.h"
#include "server/config/config.h"
#include "server/grpc/payload.h"
#include "server/net/listener.h"

namespace laneway {

// The tag of every operation on the completion queue.
class CallEvent {
 public:
  virtual void Proceed(bool ok) = 0;

 protected:
  ~CallEvent() = default;
};

struct Transport {
  using Base = inference::GRPCInferenceService;
  // Every message comes and goes as bytes, so that a large one is not parsed by a polling thread.
  // ModelInfer alone is known to gRPC, which then reports a call and its request as one event.
  struct Inference : Base::WithRawMethod_ModelInfer<Base::Service> {
    Inference();
  };

  // Binds the configuration's `listen`. The caller accepts connections, and passes them to Serve.
  static absl::StatusOr<std::unique_ptr<Transport>> Listen(const Config& config);

  void Serve(Fd connection) const;

  // Handles at most one event, waiting for it if `wait`.
  [[nodiscard]] grpc::CompletionQueue::NextStatus Step(bool wait) const;

  Listener listener;
  Duration user_timeout{};
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor;
  Inference inference;
  grpc::AsyncGenericService others;  // Every other method, of any service.
  std::unique_ptr<grpc::ServerCompletionQueue> queue;
  std::unique_ptr<grpc::Server> server;
};

// Shares the buffer's memory.
Payload PayloadOf(const grpc::ByteBuffer& wire);

inline grpc::Status GrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace laneway
