#include "gpu/handlers/torch/binding.h"

#include <algorithm>

#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/triton_index.h"

namespace laneway::pytorch {
namespace {

using Matches = std::vector<std::optional<std::size_t>>;

// The parameters for the names that matched nothing, in order, when positions cannot be trusted.
std::vector<std::size_t> Remaining(const Matches& matches, const Parameters& parameters) {
  std::vector<std::size_t> free;
  std::vector<std::size_t> required;
  std::vector<std::size_t> unnamed;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (std::ranges::count(matches, std::optional(i)) != 0) continue;
    free.push_back(i);
    if (parameters[i].required) required.push_back(i);
    if (parameters[i].name.empty()) unnamed.push_back(i);
  }
  const auto wanted = static_cast<std::size_t>(
      std::ranges::count_if(matches, [](const auto& match) { return !match; }));
  if (wanted == 1 && required.size() == 1) return required;
  if (wanted == 1 && free.size() == 1) return free;
  return unnamed.size() == wanted ? unnamed : std::vector<std::size_t>();
}

}  // namespace

Matches MatchNames(const std::vector<std::string>& declared, const Parameters& parameters,
                   const char* kind) {
  Matches matches;
  for (const std::string& name : declared) {
    std::optional<std::size_t> match = TritonIndex(name);
    // Nested values may repeat a name, which then says nothing.
    if (std::ranges::count(parameters, name, &Parameter::name) == 1) {
      match = std::ranges::find(parameters, name, &Parameter::name) - parameters.begin();
    }
    if (match && *match >= parameters.size()) {
      Refuse(kind, " '", name, "' is numbered ", *match,
             ", and the model's are numbered from 0: ", ListParameters(parameters));
    }
    if (const auto other = std::ranges::find(matches, match); match && other != matches.end()) {
      Refuse(kind, "s '", declared[other - matches.begin()], "' and '", name, "' both name number ",
             *match, " of ", ListParameters(parameters));
    }
    matches.push_back(match);
  }
  return matches;
}

std::vector<std::size_t> Bind(const std::vector<std::string>& declared,
                              const Parameters& parameters, const char* kind) {
  if (declared.size() > parameters.size()) {
    Refuse(declared.size(), ' ', kind, "s are declared, and the model has ", parameters.size(),
           ": ", ListParameters(parameters));
  }
  const Matches matches = MatchNames(declared, parameters, kind);
  bool in_order = true;
  for (std::size_t i = 0; i < matches.size(); ++i) in_order &= matches[i].value_or(i) == i;
  const std::vector<std::size_t> remaining = Remaining(matches, parameters);
  auto next = remaining.begin();
  std::vector<std::size_t> bound;
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (matches[i] || in_order) {
      bound.push_back(matches[i].value_or(i));
    } else if (next != remaining.end()) {
      bound.push_back(*next++);
    } else {
      Refuse(kind, " '", declared[i], "' is not a name in the file, and the others are not in the ",
             "file's order: use one of ", ListParameters(parameters), ", or end its name with ",
             "__N for number N");
    }
  }
  return bound;
}

std::string ListParameters(const Parameters& parameters) {
  std::string list;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    list += Cat(i == 0 ? "" : ", ", parameters[i].name.empty() ? Cat('#', i) : parameters[i].name);
  }
  return list;
}

}  // namespace laneway::pytorch
