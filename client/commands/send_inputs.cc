#include "client/commands/send_inputs.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <filesystem>

#include "client/commands/elements.h"
#include "client/commands/tensors.h"
#include "core/base/mapped_file.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/tensor/tensor.h"

namespace laneway::client {
namespace {

// What the arguments say about one input.
struct GivenInput {
  std::vector<std::string> values;
  std::vector<std::string> texts;
  std::optional<Dimensions> shape;
};

// Packed elements that have no shape yet.
struct LooseElements {
  std::string data;
  std::int64_t count = 0;
};

bool IsOptional(const ModelMetadata& model, const TensorMetadata& input) {
  return std::ranges::count(model.optional_inputs, input.name) != 0;
}

absl::StatusOr<std::size_t> InputOf(const NamedArgument& argument, const ModelMetadata& model) {
  if (argument.tensor) return *argument.tensor;
  if (model.inputs.size() == 1) return 0;
  if (model.inputs.size() == model.optional_inputs.size() + 1) {
    const auto optional = [&](const TensorMetadata& input) { return IsOptional(model, input); };
    return std::ranges::find_if_not(model.inputs, optional) - model.inputs.begin();
  }
  return absl::InvalidArgumentError(
      Cat(Quote(argument.value),
          " must begin with NAME=, for one of the inputs: ", DescribeTensors(model.inputs)));
}

absl::StatusOr<std::vector<GivenInput>> SortArguments(const ModelMetadata& model,
                                                      const InputArguments& arguments) {
  std::vector<GivenInput> given(model.inputs.size());
  for (const std::string& argument : arguments.values) {
    const NamedArgument named = SplitNamed(argument, model.inputs);
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t input, InputOf(named, model));
    given[input].values.push_back(named.value);
  }
  for (const std::string& argument : arguments.texts) {
    const NamedArgument named = SplitNamed(argument, model.inputs);
    LANEWAY_ASSIGN_OR_RETURN(const std::size_t input, InputOf(named, model));
    given[input].texts.push_back(named.value);
  }
  for (const std::string& argument : arguments.shapes) {
    const NamedArgument named = SplitNamed(argument, model.inputs);
    LANEWAY_ASSIGN_OR_RETURN(const Dimensions shape, ParseDimensions(named.value));
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (named.tensor ? named.tensor == i : !given[i].shape) given[i].shape = shape;
    }
  }
  return given;
}

absl::Status AddOpaque(const TensorMetadata& input, std::string_view bytes, LooseElements& loose) {
  if (input.type == DataType::kBytes) {
    AppendBytesElement(bytes, loose.data);
    ++loose.count;
  } else if (input.type == DataType::kUint8) {
    loose.data += bytes;
    loose.count += std::ssize(bytes);
  } else {
    return absl::InvalidArgumentError(
        Cat("input ", DescribeTensor(input),
            " takes numbers or an .npy file; text and other files need UINT8 or BYTES"));
  }
  return absl::OkStatus();
}

absl::Status AddValue(const TensorMetadata& input, const std::string& value, LooseElements& loose) {
  const std::vector<std::string> numbers =
      absl::StrSplit(value, absl::ByAnyChar(", \n"), absl::SkipEmpty());
  double first = 0;
  if (input.type != DataType::kBytes && !numbers.empty() && absl::SimpleAtod(numbers[0], &first)) {
    for (const std::string& number : numbers) {
      LANEWAY_RETURN_IF_ERROR(AppendNumber(input.type, number, loose.data));
    }
    loose.count += std::ssize(numbers);
    return absl::OkStatus();
  }
  const absl::StatusOr<MappedFile> file = MappedFile::Open(value);
  if (!file.ok()) {
    const char* forms = input.type == DataType::kBytes
                            ? " takes a file, or text after --text"
                            : " takes a file, numbers such as 1,2,3, --text or --random";
    return {file.status().code(),
            Cat(file.status().message(), "; input ", DescribeTensor(input), forms)};
  }
  return AddOpaque(input, file->view(), loose);
}

// The last variable dimension is sized to hold the elements. Any other variable dimension is 1.
absl::StatusOr<Dimensions> ShapeHolding(const TensorMetadata& input, const Dimensions& pattern,
                                        std::int64_t count) {
  Dimensions shape = SmallestShape(pattern);
  LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t smallest, ElementCount(shape));
  const auto unit = static_cast<std::int64_t>(smallest);
  const auto varying = std::find(pattern.rbegin(), pattern.rend(), kAnySize);
  if (unit == count) return shape;
  if (varying != pattern.rend() && unit > 0 && count % unit == 0) {
    *(shape.rbegin() + (varying - pattern.rbegin())) = count / unit;
    return shape;
  }
  return absl::InvalidArgumentError(
      Cat("input ", Quote(input.name), " of shape ", FormatShape(pattern), " takes ",
          varying != pattern.rend() ? "a multiple of " : "", unit, " elements, not ", count));
}

absl::StatusOr<Tensor> BuildInput(const TensorMetadata& input, const GivenInput& given,
                                  const InputArguments& arguments, std::mt19937_64& random) {
  if (given.shape) LANEWAY_RETURN_IF_ERROR(CheckFits(input, *given.shape));
  LANEWAY_ASSIGN_OR_RETURN(const Dimensions pattern,
                           given.shape ? *given.shape : WithRows(input, arguments.rows));
  if (given.values.empty() && given.texts.empty()) {
    if (arguments.random) return RandomTensor(input, SmallestShape(pattern), Signs::kBoth, random);
    return absl::InvalidArgumentError(Cat("input ", DescribeTensor(input),
                                          " is missing: give a file, numbers, --text or --random"));
  }
  if (std::ranges::any_of(given.values, IsNpyName)) {
    if (given.values.size() + given.texts.size() > 1) {
      return absl::InvalidArgumentError(Cat("input ", Quote(input.name), " is given twice"));
    }
    return ReadNpyTensor({input.name, input.type, pattern}, given.values.front());
  }
  LooseElements loose;
  for (const std::string& value : given.values) {
    LANEWAY_RETURN_IF_ERROR(AddValue(input, value, loose));
  }
  for (const std::string& text : given.texts) {
    LANEWAY_RETURN_IF_ERROR(AddOpaque(input, text, loose));
  }
  LANEWAY_ASSIGN_OR_RETURN(Dimensions shape, ShapeHolding(input, pattern, loose.count));
  return Tensor{input.name, input.type, std::move(shape), std::move(loose.data)};
}

}  // namespace

bool IsNpyName(const std::string& file) { return absl::EndsWithIgnoreCase(file, ".npy"); }

NamedArgument SplitNamed(const std::string& argument, const std::vector<TensorMetadata>& tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string prefix = tensors[i].name + "=";
    if (argument.starts_with(prefix)) return {i, argument.substr(prefix.size())};
  }
  return {std::nullopt, argument};
}

absl::StatusOr<std::vector<Tensor>> BuildInputs(const ModelMetadata& model,
                                                const InputArguments& arguments) {
  LANEWAY_ASSIGN_OR_RETURN(const std::vector<GivenInput> given, SortArguments(model, arguments));
  std::mt19937_64 random;  // The default seed, so that a message can be sent again.
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < given.size(); ++i) {
    const bool made = arguments.random || !given[i].values.empty() || !given[i].texts.empty();
    if (!made && IsOptional(model, model.inputs[i])) continue;
    LANEWAY_ASSIGN_OR_RETURN(inputs.emplace_back(),
                             BuildInput(model.inputs[i], given[i], arguments, random));
  }
  return inputs;
}

}  // namespace laneway::client
