#include "server/grpc/keep_warm.h"

#include <grpcpp/create_channel_posix.h>
#include <grpcpp/server_posix.h>
#include <spdlog/spdlog.h>

#include "server/net/loopback.h"

namespace laneway {
namespace {

constexpr Duration kWarmPeriod = Linger::kWarmPeriod;
constexpr Duration kRestPeriod = std::chrono::milliseconds(50);

// It is like a small model's message.
grpc::ByteBuffer WarmRequest(const std::string& model) {
  constexpr std::size_t kValues = 512;
  inference::ModelInferRequest request;
  request.set_model_name(model);
  auto& input = *request.add_inputs();
  input.set_name("x");
  input.set_datatype("FP32");
  input.add_shape(kValues);
  request.add_raw_input_contents(std::string(kValues * sizeof(float), 0));
  const grpc::Slice bytes(request.SerializeAsString());
  return {&bytes, 1};
}

}  // namespace

KeepWarm::KeepWarm(CallEnvironment& environment)
    : environment_(environment), request_(WarmRequest(environment.keep_warm_model)) {
  Connect();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void KeepWarm::Run(const std::stop_token& stop) {
  NameThisThread("keep-warm");
  while (!stop.stop_requested()) std::this_thread::sleep_for(Step());
  if (call_) call_->context.TryCancel();
  while (in_flight_) std::this_thread::sleep_for(kWarmPeriod);
}

Duration KeepWarm::Step() {
  if (in_flight_) return kWarmPeriod;
  if (call_) {
    const bool answered = call_->status.ok();
    call_.reset();
    // The connection may end as any other does, as at `connections.max_age`.
    answered ? environment_.connections.CountKeepWarmCall() : stub_.reset();
  }

  const TimePoint now = Clock::now();
  // The service's traffic is the first lane's, over any protocol.
  const bool light = environment_.service.traffic().IsLight(now);
  if (!light || !environment_.traffic.Polls(now) || environment_.service.draining()) {
    return kRestPeriod;
  }
  if (!environment_.traffic.IsSilent(now)) return kWarmPeriod;
  if (!stub_) {
    if (now >= next_connection_) Connect();
    return kWarmPeriod;
  }

  Call& call = call_.emplace();
  in_flight_ = true;
  call.reader = stub_->PrepareUnaryCall(&call.context, "/inference.GRPCInferenceService/ModelInfer",
                                        request_, environment_.transport.queue.get());
  call.reader->StartCall();
  call.reader->Finish(&call.reply, &call.status, static_cast<CallEvent*>(this));
  return kWarmPeriod;
}

void KeepWarm::Connect() {
  next_connection_ = Clock::now() + std::chrono::seconds(1);
  auto ends = LoopbackPair();
  if (!ends.ok()) {
    if (!std::exchange(has_warned_, true)) {
      spdlog::warn("light traffic will be slower while the server cannot call itself: {}",
                   std::string(ends.status().message()));
    }
    return;
  }
  grpc::AddInsecureChannelFromFd(environment_.transport.server.get(), ends->first.Release());
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);  // Its pings could pass `min_ping_interval`.
  stub_.emplace(
      grpc::CreateCustomInsecureChannelFromFd("keep-warm", ends->second.Release(), arguments));
}

}  // namespace laneway
