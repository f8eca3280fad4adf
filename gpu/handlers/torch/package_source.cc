#include "gpu/handlers/torch/package_source.h"

#include <algorithm>
#include <array>
#include <regex>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

namespace laneway::pytorch {
namespace {

// Longer lines are data, on which std::regex would run out of stack.
constexpr std::size_t kMaxLineLength = 4000;

using Lines = std::vector<std::string>;

Lines LinesOf(const std::string& text) {
  Lines lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.size() <= kMaxLineLength) lines.push_back(std::move(line));
  }
  return lines;
}

bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// A regular expression, and a word in every line that it matches, which is far quicker to look for.
struct Pattern {
  bool Find(const std::string& line, std::smatch& found) const {
    return Has(line, word) && std::regex_search(line, found, expression);
  }

  std::string_view word;
  std::regex expression;
};

// The arguments of the first call in a line.
Lines ArgumentsOf(const std::string& line) {
  Lines arguments(1);
  int depth = 0;
  for (const char letter : line) {
    if (letter == ')' && --depth == 0) break;
    if (depth == 1 && letter == ',') {
      arguments.emplace_back();
    } else if (depth > 0 && letter != ' ') {
      arguments.back() += letter;
    }
    if (letter == '(') ++depth;
  }
  return arguments;
}

CompiledAxis& AxisAt(CompiledInput& input, const std::string& index) {
  const std::size_t axis = std::stoul(index);
  input.axes.resize(std::max(input.axes.size(), axis + 1));
  return input.axes[axis];
}

// From "(-1.0/2.0) + (1.0/2.0)*arg0_1_size_1", which solves an axis of 2*s+1 for s.
SizeSymbol SolvedSymbol(Axis axis, const std::string& solution) {
  static const std::regex kLinear(
      R"((?:\(?(-?\d+)(?:L|\.0/(\d+)\.0)?\)? \+ )?(?:\(1\.0/(\d+)\.0\)\*)?\w+_size_\d+)");
  std::smatch found;
  if (!std::regex_match(solution, found, kLinear)) return {.axis = axis, .compound = true};
  const auto number = [&](int group, std::int64_t fallback) -> std::int64_t {
    return found[group].matched ? std::stoll(found[group]) : fallback;
  };
  return {axis, number(3, 1), -number(1, 0) * number(3, 1) / number(2, 1)};
}

void ReadInputs(const Lines& lines, PackageSource& source) {
  const Pattern begins{"input_handles",
                       std::regex(R"(ConstantHandle (\w+) = ConstantHandle\(input_handles)")};
  const Pattern type{"_expected_dtype", std::regex(R"(_expected_dtype << "\(at::k(\w+)\))")};
  const Pattern fixed{" != ", std::regex(R"(if \((\d+) != \w+_(size|stride)\[(\d+)\]\))")};
  const Pattern limit{"_size[", std::regex(R"(if \(\w+_size\[(\d+)\] ([<>]) (\d+)\))")};
  const Pattern size{"_size[", std::regex(R"(int64_t (\w+) = (\w+)_size\[(\d+)\];)")};
  const Pattern solved{"_size_", std::regex(R"(int64_t (\w+) = (.*_size_\d+.*);)")};
  const std::regex numbered(R"(arg(\d+)_1)");

  std::vector<CompiledInput>& inputs = source.inputs;
  Lines names;
  std::optional<Axis> to_solve;
  std::smatch found;
  for (const std::string& line : lines) {
    if (begins.Find(line, found)) {
      names.push_back(found[1]);
      const bool has_number = std::regex_match(names.back(), found, numbered);
      inputs.push_back({.number = has_number ? std::stoul(found[1]) : inputs.size()});
    } else if (inputs.empty()) {
      continue;
    } else if (type.Find(line, found)) {
      inputs.back().type = found[1];
    } else if (fixed.Find(line, found)) {
      CompiledAxis& axis = AxisAt(inputs.back(), found[3]);
      const std::int64_t value = std::stoll(found[1]);
      if (found[2] == "size") axis.range = {value, value};
      if (found[2] == "stride") axis.stride = value;
    } else if (limit.Find(line, found)) {
      SizeRange& range = AxisAt(inputs.back(), found[1]).range;
      const std::int64_t value = std::stoll(found[3]);
      if (found[2] == "<") range.least = value;
      if (found[2] == ">") range.most = std::min(range.most, value);
    } else if (size.Find(line, found) && std::ranges::count(names, found[2].str()) != 0) {
      const auto input = std::ranges::find(names, found[2].str()) - names.begin();
      const Axis axis{static_cast<std::size_t>(input), std::stoul(found[3])};
      AxisAt(inputs[axis.input], found[3]);
      if (Has(found.str(1), "_size_")) {
        to_solve = axis;
      } else {
        source.symbols[found[1]] = {axis};
      }
    } else if (to_solve && solved.Find(line, found)) {
      source.symbols[found[1]] = SolvedSymbol(*std::exchange(to_solve, std::nullopt), found[2]);
    }
  }
}

struct Kernel {
  Lines parameters;
  Lines loops;
};

// The CPU's kernels, and the functions that launch a GPU's. Each has one parameter to a line.
std::map<std::string, Kernel> ReadKernels(const Lines& lines) {
  const Pattern begins{"void ", std::regex(R"(void +(cpp_\w+|call_\w+)\()")};
  const std::regex parameter(R"((\w+)(,|\)| = .*)$)");
  std::map<std::string, Kernel> kernels;
  Kernel* kernel = nullptr;
  bool in_parameters = false;
  std::smatch found;
  for (const std::string& line : lines) {
    if (begins.Find(line, found)) {
      kernel = &(kernels[found[1]] = {});
      in_parameters = true;
    }
    if (Has(line, "{") || Has(line, ";")) in_parameters = false;
    if (in_parameters && std::regex_search(line, found, parameter)) {
      kernel->parameters.push_back(found[1]);
    }
    if (kernel != nullptr && Has(line, "for(int64_t")) kernel->loops.push_back(line);
  }
  return kernels;
}

// Reads the function that runs the model, which allocates tensors and calls the kernels.
class BodyReader {
 public:
  BodyReader(const Lines& wrapper, std::map<std::string, Kernel> kernels, PackageSource& source)
      : kernels_(std::move(kernels)), source_(source) {
    ReadConstants(wrapper);
    const auto begins = [](const std::string& line) { return Has(line, "Model::run_impl("); };
    std::for_each(std::ranges::find_if(wrapper, begins), wrapper.end(), [this](const auto& line) {
      ReadDivisions(line, "", {});
      ReadCall(line);
    });
  }

  std::set<Division> divisions;

 private:
  void ReadConstants(const Lines& wrapper) {
    const Pattern field{"constants_info_[", std::regex(R"re(\]\.(name|original_fqn) = "(.*)";)re")};
    std::string variable;
    bool is_buffer = false;
    std::smatch found;
    for (const std::string& line : wrapper) {
      if (Has(line, "ConstantType::")) is_buffer = !Has(line, "ConstantType::Parameter");
      if (!field.Find(line, found)) continue;
      if (found[1] == "name") {
        variable = found[2];
      } else {
        constants_[variable] = found[2];
        if (is_buffer) source_.buffers.push_back(found[2]);
      }
    }
  }

  // `symbols` gives the caller's expression for each of a kernel's parameters.
  void ReadDivisions(const std::string& line, std::string_view before,
                     const std::map<std::string, std::string>& symbols) {
    static const std::regex kDivision(
        R"(c10::div_floor_integer\(static_cast<int64_t>\(([\w*]+)\), static_cast<int64_t>\((\d+)L\)\))");
    if (!Has(line, "div_floor_integer")) return;
    for (std::sregex_iterator next(line.begin(), line.end(), kDivision), end; next != end; ++next) {
      if (!next->prefix().str().ends_with(before)) continue;
      Division division{.divisor = std::stoll((*next)[2])};
      std::istringstream factors((*next)[1]);
      for (std::string factor; std::getline(factors, factor, '*');) {
        if (factor.front() >= '0' && factor.front() <= '9') {
          division.factor *= std::stoll(factor);
        } else {
          division.symbols.push_back(symbols.contains(factor) ? symbols.at(factor) : factor);
        }
      }
      const auto known = [&](const std::string& name) { return source_.symbols.contains(name); };
      if (std::ranges::all_of(division.symbols, known)) divisions.insert(division);
    }
  }

  void ReadCall(const std::string& line) {
    static const std::regex kCall(R"(^ *(?:AOTI_TORCH_ERROR_CODE_CHECK\()?(\w+)\()");
    std::smatch found;
    if (!std::regex_search(line, found, kCall)) return;
    const std::string name = found[1];
    const Lines arguments = ArgumentsOf(line.substr(found.position(1)));
    if (name == "aoti_torch_copy_" || name.ends_with("_out")) NoteWrite(arguments[0]);
    const auto kernel = kernels_.find(name);
    if (kernel == kernels_.end()) return;
    const Lines& parameters = kernel->second.parameters;
    std::map<std::string, std::string> passed;
    for (std::size_t i = 0; i < std::min(parameters.size(), arguments.size()); ++i) {
      if (Has(parameters[i], "out_ptr")) NoteWrite(arguments[i]);
      passed[parameters[i]] = arguments[i];
    }
    // Only a loop's end is a size. Its other divisions are by the width of a vector.
    for (const std::string& loop : kernel->second.loops) {
      ReadDivisions(loop, "<static_cast<int64_t>(", passed);
    }
  }

  void NoteWrite(const std::string& argument) {
    static const std::regex kWord(R"(\w+)");
    for (std::sregex_iterator word(argument.begin(), argument.end(), kWord), end; word != end;
         ++word) {
      if (constants_.contains(word->str())) source_.changed_constant = constants_[word->str()];
    }
  }

  std::map<std::string, Kernel> kernels_;
  std::map<std::string, std::string> constants_;  // From a variable to its name in the model.
  PackageSource& source_;
};

}  // namespace

PackageSource ReadPackageSource(const std::string& wrapper, const std::string& kernels) {
  PackageSource source;
  const Lines lines = LinesOf(wrapper);
  ReadInputs(lines, source);
  const BodyReader body(lines, ReadKernels(LinesOf(wrapper + kernels)), source);
  const auto mentions = [&](std::string_view word) {
    return Has(wrapper, word) || Has(kernels, word);
  };
  // Kernels are named after the operators in them. With no reshape, every division rounds.
  if (mentions("aten.view") || mentions("_view_") || mentions("reinterpret_tensor")) {
    source.divisions.assign(body.divisions.begin(), body.divisions.end());
  }
  source.convolves = std::ranges::any_of(
      std::array{"aten.convolution", "_convolution", "aoti_torch_cpu__qconv"}, mentions);
  source.indexes_by_value = std::ranges::any_of(
      std::array{"out of bounds", "device_assert", "embedding", "index_put", "index_Tensor",
                 "scatter", "aoti_torch_item", "aoti_torch_proxy_executor"},
      mentions);
  return source;
}

}  // namespace laneway::pytorch
