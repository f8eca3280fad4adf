// The state of each call in progress. A call owns itself, and waits for the next of its kind.
#pragma once

#include <atomic>

#include "server/pool/dispatcher.h"
#include "server/pool/task_thread.h"
#include "server/rpc/transport.h"
#include "server/state.h"

namespace laneway {

struct CallSite {
  ServerState& state;
  Dispatcher& dispatcher;
  Transport& transport;
  std::atomic<TimePoint> last_traffic{};
  // The queue may shut down only when no call could still start an operation on it.
  std::atomic<int> live_calls = 0;
  TaskThread parser{"parser"};  // Reads large requests.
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

// These wait for calls until the transport's server shuts down.
void AwaitInferCalls(CallSite& site);
void AwaitDescribeCalls(CallSite& site);

}  // namespace laneway
