// Keeps gRPC's part of a message's way in the processor's caches while traffic is light.
//
// On a host that virtual machines share, the caches lose that code within about 20 ms, and a
// message then spends several times as long in it. Polling does not run it. So while another
// message is expected and none comes, the server calls itself over the loopback interface. Such a
// call is answered once it has been decoded: no lane, model or other metric hears of it.
#pragma once

#include <grpcpp/generic/generic_stub.h>

#include <thread>

#include "server/grpc/calls.h"

namespace laneway {

// The pollers must outlive it.
class KeepWarm final : private CallEvent {
 public:
  explicit KeepWarm(CallEnvironment& environment);

 private:
  struct Call {
    grpc::ClientContext context;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
    grpc::ByteBuffer reply;
    grpc::Status status;
  };

  void Run(const std::stop_token& stop);
  // Returns how long to wait before the next step.
  Duration Step();
  void Connect();
  void Proceed(bool /*ok*/) override { in_flight_ = false; }

  CallEnvironment& environment_;
  grpc::ByteBuffer request_;
  std::optional<grpc::GenericStub> stub_;
  std::optional<Call> call_;
  std::atomic<bool> in_flight_ = false;
  TimePoint next_connection_;
  bool has_warned_ = false;
  std::jthread thread_;
};

}  // namespace laneway
