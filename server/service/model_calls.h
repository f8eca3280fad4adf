// Answers what a model.py that was written for Triton asks of the server: inference by other
// models, their readiness, and metrics of its own.
#pragma once

#include <memory>
#include <vector>

#include "core/base/process.h"
#include "server/metrics/custom_metrics.h"
#include "server/service/server_view.h"

namespace laneway {

// Each process has a socket, with a thread that reads it and one that writes. A frame either way is
// two uint64 sizes, a JSON object, and the bytes of the tensors that the object lists.
// python/worker/laneway_worker/triton/calls.py is the other end.
class ModelCalls {
 public:
  ModelCalls(Service& service, const ServerView& server);
  ModelCalls(const ModelCalls&) = delete;
  ModelCalls& operator=(const ModelCalls&) = delete;
  // Waits for the calls under way, so the workers must have stopped.
  ~ModelCalls();

  // Serves a process until it closes its end, which cancels its calls. One thread only.
  void Serve(Fd socket);

  [[nodiscard]] const CustomMetrics& metrics() const { return metrics_; }

 private:
  class Caller;

  Service& service_;
  const ServerView& server_;
  CustomMetrics metrics_;
  std::vector<std::unique_ptr<Caller>> callers_;
};

}  // namespace laneway
