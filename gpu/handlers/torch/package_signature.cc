#include "gpu/handlers/torch/package_signature.h"

#include <algorithm>
#include <regex>
#include <sstream>

namespace laneway::pytorch {
namespace {

// Longer lines are data, on which std::regex would run out of stack.
constexpr std::size_t kLongestLine = 300;

CompiledAxis& AxisAt(CompiledInput& input, const std::string& index) {
  const std::size_t axis = std::stoul(index);
  input.axes.resize(std::max(input.axes.size(), axis + 1));
  return input.axes[axis];
}

// Export assumes that every varying size is 2 at least, whatever it was told.
void Limit(SizeRange& range, bool from_below, std::int64_t size) {
  if (!from_below) range.most = size;
  if (from_below && size > 2) range.least = size;
}

// The source names each varying size once, at its first appearance. Another axis shares the only
// such size that has its range, or else the latest one at its own position.
void Tie(std::vector<CompiledInput>& inputs, const std::vector<Axis>& named, Axis here) {
  CompiledAxis& compiled = inputs[here.input].axes[here.axis];
  if (compiled.range.least == compiled.range.most) return;
  std::vector<Axis> alike;
  for (const Axis& other : named) {
    if (other.input == here.input && other.axis == here.axis) return;
    if (other.input <= here.input && inputs[other.input].axes[other.axis].range == compiled.range) {
      alike.push_back(other);
    }
  }
  for (const Axis& other : alike) {
    if (alike.size() == 1 || other.axis == here.axis) compiled.same_as = other;
  }
}

}  // namespace

std::vector<CompiledInput> ReadSignature(const std::string& wrapper) {
  const std::regex begins(R"(ConstantHandle (\w+) = ConstantHandle\(input_handles)");
  const std::regex type(R"(_expected_dtype << "\(at::k(\w+)\))");
  const std::regex fixed(R"(if \((\d+) != \w+_(size|stride)\[(\d+)\]\))");
  const std::regex limit(R"(if \(\w+_size\[(\d+)\] ([<>]) (\d+)\))");
  const std::regex size(R"(int64_t \w+ = (\w+)_size\[(\d+)\];)");

  std::vector<CompiledInput> inputs;
  std::vector<std::string> names;
  std::vector<Axis> named;
  std::istringstream lines(wrapper);
  std::smatch found;
  for (std::string line; std::getline(lines, line);) {
    if (line.size() > kLongestLine) continue;
    if (std::regex_search(line, found, begins)) {
      names.push_back(found[1]);
      inputs.emplace_back();
    } else if (inputs.empty()) {
      continue;
    } else if (std::regex_search(line, found, type)) {
      inputs.back().type = found[1];
    } else if (std::regex_search(line, found, fixed)) {
      CompiledAxis& axis = AxisAt(inputs.back(), found[3]);
      const std::int64_t value = std::stoll(found[1]);
      if (found[2] == "size") axis.range = {value, value};
      if (found[2] == "stride") axis.stride = value;
    } else if (std::regex_search(line, found, limit)) {
      Limit(AxisAt(inputs.back(), found[1]).range, found[2] == "<", std::stoll(found[3]));
    } else if (std::regex_search(line, found, size)) {
      const auto input =
          static_cast<std::size_t>(std::ranges::find(names, found[1].str()) - names.begin());
      if (input == inputs.size()) continue;
      AxisAt(inputs[input], found[2]);
      named.push_back({input, std::stoul(found[2])});
    }
  }
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::size_t axis = 0; axis < inputs[input].axes.size(); ++axis) {
      Tie(inputs, named, {input, axis});
    }
  }
  return inputs;
}

}  // namespace laneway::pytorch
