#include "gpu/handlers/torch/package_names.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "gpu/handlers/torch/errors.h"

namespace laneway::pytorch {
namespace {

using Json = nlohmann::json;

// A dict's context is the list of its keys, as JSON within a string. Empty for any other node.
std::vector<std::string> KeysOf(const Json& node) {
  Json context = node.at("context");
  if (context.is_string()) context = Json::parse(context.get<std::string>(), nullptr, false);
  const auto is_string = [](const Json& key) { return key.is_string(); };
  if (!context.is_array() || context.size() != node.at("children_spec").size() ||
      !std::all_of(context.begin(), context.end(), is_string)) {
    return {};
  }
  return context.get<std::vector<std::string>>();
}

// A key that holds several tensors gives KEY.0, KEY.1 and so on, but keys within it stand as they
// are for an argument.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the value is nested.
void AddLeaves(const Json& node, const std::string& name, bool outer_key_wins, Parameters& leaves) {
  if (node.at("type").is_null()) {
    leaves.push_back({name});
    return;
  }
  const std::size_t first = leaves.size();
  const std::vector<std::string> keys = KeysOf(node);
  const Json& children = node.at("children_spec");
  for (std::size_t i = 0; i < children.size(); ++i) {
    AddLeaves(children[i], keys.empty() ? "" : keys[i], outer_key_wins, leaves);
  }
  for (std::size_t i = first; !name.empty() && i < leaves.size(); ++i) {
    if (outer_key_wins || leaves[i].name.empty()) leaves[i].name = Cat(name, '.', i - first);
  }
}

PackageValues ReadNames(const std::string& spec, bool outer_key_wins) {
  const Json root = Json::parse(spec).at(1);
  PackageValues values{.is_dict = !KeysOf(root).empty()};
  AddLeaves(root, "", outer_key_wins, values.leaves);
  return values;
}

}  // namespace

PackageValues ReadArgumentNames(const std::string& spec) { return ReadNames(spec, false); }
PackageValues ReadResultNames(const std::string& spec) { return ReadNames(spec, true); }

// An argument that is not a tensor was fixed at export. The inputs' numbers show where those lie
// between tensors, but not how many come first, so each count that the names allow must agree.
std::vector<std::size_t> BindPackageInputs(const std::vector<std::string>& declared,
                                           const Parameters& arguments,
                                           const std::vector<CompiledInput>& inputs) {
  if (declared.size() != inputs.size()) {
    Refuse("the package takes ", inputs.size(), " inputs, and ", declared.size(), " are declared");
  }
  const auto count_matches = [&](const Parameters& parameters) {
    return std::ranges::count_if(parameters, [&](const Parameter& parameter) {
      return std::ranges::count(declared, parameter.name) != 0;
    });
  };
  std::set<std::vector<std::size_t>> bindings;
  const std::size_t span = inputs.back().number - inputs.front().number;
  for (std::size_t first = 0; first + span < arguments.size(); ++first) {
    Parameters tensors;
    for (const CompiledInput& input : inputs) {
      tensors.push_back(arguments.at(first + input.number - inputs.front().number));
    }
    if (count_matches(tensors) == count_matches(arguments)) {
      bindings.insert(Bind(declared, tensors, "input"));
    }
  }
  if (bindings.size() != 1) {
    Refuse("cannot tell which of the package's arguments the inputs are: name them after its ",
           "tensors among ", ListParameters(arguments), ", or end each name with __N for tensor N");
  }
  return *bindings.begin();
}

}  // namespace laneway::pytorch
