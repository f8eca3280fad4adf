// Whether a model's messages may be joined and padded, and which shapes it takes and gives.
#pragma once

#include <optional>
#include <string>

#include "gpu/handlers/torch/survey.h"

namespace laneway::pytorch {

// Any number of threads may use one at once. `network` must outlive it.
class Plan {
 public:
  // Tries the model and declares what it finds. Throws if an option claims what is not so.
  Plan(const Network& network, Setup& setup);

  // Throws for a message of these shapes, if it must not run.
  void Admit(const Shapes& shapes) const;
  [[nodiscard]] const SizeRules& rules() const { return rules_; }

 private:
  void RequireOneLength(const Shapes& shapes) const;
  // What the file and the options allow of the varying first axes, or of the others. Nothing if
  // there are no such axes.
  [[nodiscard]] std::optional<SizeRange> Allowed(bool rows) const;
  // These return why sizes that vary cannot be padded, if there are any and they cannot.
  std::string PlanRows(Setup& setup, Survey& survey);
  std::string PlanLengths(Setup& setup, Survey& survey);

  const Network& network_;
  const Settings& settings_;
  SizeRules rules_;
  bool rows_independent_ = false;
  bool paddable_ = false;
};

}  // namespace laneway::pytorch
