// The messages that the benchmark sends to a model, and their right answers.
#pragma once

#include <absl/status/statusor.h>

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "client/library/transport.h"
#include "laneway/client/messages.h"
#include "laneway/client/server_status.h"
#include "tools/bench/options.h"

namespace laneway::bench {

enum class Role : std::uint8_t { kCheap, kHeavy };

inline constexpr std::size_t kHeavyExamples = 3;

// A model, as its server describes it.
struct ServedModel {
  client::ModelMetadata metadata;
  client::ModelStatus status;
  bool on_gpu = false;
};

// A pool of requests that differ in their random inputs, and are the same in every run.
absl::StatusOr<std::vector<client::Request>> MakeRequests(const ServedModel& model, Role role,
                                                          const Options& options);

double ToleranceFor(const ServedModel& model, const Options& options);

struct Example {
  client::RawCall call;
  std::string answer;  // The reply's bytes, as received.
  std::vector<client::Tensor> outputs;
};

struct Workload {
  std::string model;
  std::string inputs;  // Their types and shapes, in words.
  std::string lane;
  std::string handler;
  double tolerance = 0;
  Duration compute_time{};  // Of one message alone.
  std::vector<Example> examples;
  std::uint64_t priority = 0;  // The parameter that its requests carry; 0 for none.
  std::int64_t rows = 1;       // Of its largest message.
  bool sliceable = false;
  bool mixed = false;      // Whether its messages differ in shape.
  bool host_only = false;  // Whether it is a load on the host, and hardly on the device.
};

// A reply's largest relative error, or else what is wrong with it.
absl::StatusOr<double> CompareReply(std::string_view reply, const Example& example,
                                    double tolerance);

// Takes the answers of the unloaded server at `target` as right. A heavy model that shares the
// cheap model's lane is sent to the last lane, by its priority.
absl::StatusOr<Workload> PrepareWorkload(const std::string& target,
                                         const client::ServerStatus& server,
                                         const std::string& model, Role role,
                                         const Options& options);

// For a heavy message, and for a call that is made alone.
inline constexpr std::chrono::minutes kCallDeadline{2};

// Makes one call on an empty queue, and returns its reply. An error names the gRPC code.
absl::StatusOr<std::string> CallOnce(client::CallQueue& queue, const client::RawCall& call);

}  // namespace laneway::bench
