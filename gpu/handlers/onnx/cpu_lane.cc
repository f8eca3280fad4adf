#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <list>
#include <thread>

#include "gpu/handlers/onnx/devices.h"

namespace laneway::onnx {
namespace {

// A session's threads. They are made before the worker gives the lane its priority and its cores.
class HelperThreads {
 public:
  // This object must outlive the session that is made with these options.
  Owned<OrtSessionOptions> Supply(Owned<OrtSessionOptions> options) {
    Check(Api().SessionOptionsSetCustomThreadCreationOptions(options.get(), this));
    Check(Api().SessionOptionsSetCustomCreateThreadFn(
        options.get(), [](void* self, OrtThreadWorkerFn work, void* argument) {
          auto& threads = static_cast<HelperThreads*>(self)->threads_;
          return reinterpret_cast<OrtCustomThreadHandle>(&threads.emplace_back(work, argument));
        }));
    Check(
        Api().SessionOptionsSetCustomJoinThreadFn(options.get(), [](OrtCustomThreadHandle thread) {
          const_cast<std::thread*>(reinterpret_cast<const std::thread*>(thread))->join();
        }));
    return options;
  }

  // Gives them the calling thread's priority and cores, as that thread was given them.
  void FollowThisThread() {
    if (threads_.empty()) return;
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    const int policy = sched_getscheduler(0);
    if (policy == policy_ && CPU_EQUAL(&cores, &cores_)) return;
    sched_param priority{};
    sched_getparam(0, &priority);
    for (std::thread& thread : threads_) {
      pthread_setschedparam(thread.native_handle(), policy, &priority);
      pthread_setaffinity_np(thread.native_handle(), sizeof cores, &cores);
    }
    policy_ = policy;
    cores_ = cores;
  }

 private:
  std::list<std::thread> threads_;
  int policy_ = SCHED_OTHER;
  cpu_set_t cores_{};
};

class CpuLane final : public OnnxLane {
 public:
  CpuLane(const LanewayLane& lane, const Network& network, const Ports& ports)
      : ports_(ports),
        fetches_(ports.Fetches(HostMemory())),
        session_(network.Open(helpers_.Supply(network.SessionOptions(lane.sms, nullptr)))) {}

  void Run(const Batch& batch) override {
    helpers_.FollowThisThread();
    const std::vector<Value> results = session_.Run(FeedsOf(batch), fetches_, /*waits=*/true);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i]) Deliver(batch, i, results[i].get());
    }
  }

 private:
  [[nodiscard]] std::vector<Feed> FeedsOf(const Batch& batch) const {
    return ports_.Feeds(batch, HostMemory(), [](const TensorView& input, const Dims& dims) {
      return UnpackText({input.data<char>(), input.bytes()}, dims);
    });
  }

  void Deliver(const Batch& batch, std::size_t output, OrtValue* result) const {
    const bool is_text = ports_.outputs[output].type == LANEWAY_BYTES;
    const std::string text = is_text ? PackText(result) : "";
    const std::string_view bytes =
        is_text ? text : std::string_view(static_cast<char*>(DataOf(result)), BytesOf(result));
    std::ranges::copy(
        bytes, static_cast<char*>(ports_.Place(batch, output, DimsOf(result), bytes.size())));
  }

  const Ports& ports_;
  std::vector<Fetch> fetches_;
  HelperThreads helpers_;
  Session session_;
};

}  // namespace

std::unique_ptr<OnnxLane> MakeCpuLane(const LanewayLane& lane, const Network& network,
                                      const Ports& ports) {
  return std::make_unique<CpuLane>(lane, network, ports);
}

}  // namespace laneway::onnx
