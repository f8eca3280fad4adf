// The state of each call in progress. A call owns itself, and waits for the next of its kind.
#pragma once

#include <atomic>
#include <deque>

#include "server/pool/dispatcher.h"
#include "server/rpc/intake.h"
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
  std::deque<Intake> intakes{state.config.lanes.begin(), state.config.lanes.end()};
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
