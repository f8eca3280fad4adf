// Decides at load how a model's messages may be joined, padded and captured, and declares that.
#pragma once

#include <optional>
#include <string>

#include "gpu/handlers/onnx/devices.h"
#include "gpu/handlers/onnx/survey.h"

namespace laneway::onnx {

class Plan {
 public:
  // `session` is for the trials, and is not kept. Throws if they disprove what the owner declares.
  Plan(Setup& setup, const Network& network, const Session& session);

  [[nodiscard]] const Ports& ports() const { return ports_; }
  [[nodiscard]] const GpuPlan& gpu() const { return gpu_; }

  // Refuses the batch's shapes, or says how far a padded batch's outputs are cut back.
  void Bounds(const Batch& batch) const;

 private:
  // Each returns its part of the model's description.
  std::string PlanRows(Setup& setup, const Network& network, Survey& survey);
  std::string PlanLengths(Setup& setup, const Settings& settings, Survey& survey);
  std::string PlanGraphs(Setup& setup, const Network& network, const Session& session);

  Ports ports_;
  LengthRules length_rules_;
  bool rows_independent_ = false;
  GpuPlan gpu_;
};

}  // namespace laneway::onnx
