#include "server/service/classification.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/tensor/short_floats.h"
#include "server/models/pipeline.h"

namespace laneway {
namespace {

using ClassLabels = std::span<const std::string>;

// A pipeline's output that has none of its own has those of the step that gives it.
ClassLabels LabelsOf(const Catalog& catalog, std::size_t model, std::size_t output) {
  if (const auto& own = catalog.config.models[model].repository) {
    const auto found = own->labels.find(catalog.report.models[model].outputs[output].name);
    if (found != own->labels.end()) return found->second;
  }
  const std::shared_ptr<const Pipeline>& pipeline = catalog.entries[model].pipeline;
  if (!pipeline) return {};
  for (const Pipeline::Step& step : pipeline->steps) {
    const auto found = std::ranges::find(step.outputs, Pipeline::Tensor(pipeline->outputs[output]));
    if (found != step.outputs.end()) {
      return LabelsOf(catalog, step.model, found - step.outputs.begin());
    }
  }
  return {};
}

bool HasRowsOfClasses(const Message& message, const TensorSpec& spec) {
  const auto& own = message.config().repository;
  if (own && own->max_batch_size) return message.has_batch_dimension();
  return spec.shape.size() > 1 && spec.shape[0] == kAnySize;
}

template <typename Stored>
void AppendClasses(std::string_view row, std::size_t count, ClassLabels labels, std::string& text,
                   auto widen) {
  const auto value = [&](std::size_t index) {
    Stored stored{};
    std::memcpy(&stored, row.data() + (index * sizeof stored), sizeof stored);
    return widen(stored);
  };
  // The largest first, with NaN last, and equal values in their order.
  const auto before = [&](std::size_t a, std::size_t b) {
    if (std::isnan(value(a)) != std::isnan(value(b))) return std::isnan(value(b));
    return value(a) > value(b) || (!(value(b) > value(a)) && a < b);
  };
  std::vector<std::size_t> order(row.size() / sizeof(Stored));
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(), before);
  for (const std::size_t index : std::span(order).first(count)) {
    std::string element = std::to_string(value(index)) + ':' + std::to_string(index);
    if (index < labels.size() && !labels[index].empty()) element += ':' + labels[index];
    AppendBytesElement(element, text);
  }
}

void AppendRow(DataType type, std::string_view row, std::size_t count, ClassLabels labels,
               std::string& text) {
  const auto as = [&]<typename Stored>(Stored /*zero*/) {
    AppendClasses<Stored>(row, count, labels, text, [](Stored value) { return +value; });
  };
  switch (type) {
    case DataType::kFp16:
    case DataType::kBf16:
      return AppendClasses<std::uint16_t>(row, count, labels, text,
                                          type == DataType::kFp16 ? FromHalf : FromBf16);
    case DataType::kFp32:
      return as(float{});
    case DataType::kFp64:
      return as(double{});
    case DataType::kInt8:
      return as(std::int8_t{});
    case DataType::kInt16:
      return as(std::int16_t{});
    case DataType::kInt32:
      return as(std::int32_t{});
    case DataType::kInt64:
      return as(std::int64_t{});
    case DataType::kUint16:
      return as(std::uint16_t{});
    case DataType::kUint32:
      return as(std::uint32_t{});
    case DataType::kUint64:
      return as(std::uint64_t{});
    default:
      return as(std::uint8_t{});
  }
}

}  // namespace

absl::Status ClassifyOutputs(const Message& message, std::span<const ClassCount> asked,
                             const Tensors& outputs, ClassifiedOutputs& result) {
  result.specs = message.report().outputs;
  result.outputs = outputs;
  const std::uint64_t limit = message.catalog->config.max_message;
  std::uint64_t room = limit;
  for (const auto& [index, most] : asked) {
    TensorSpec& spec = result.specs[index];
    TensorData& output = result.outputs[index];
    if (output.absent) continue;
    const bool by_row = HasRowsOfClasses(message, spec) && !output.shape.empty();
    const std::size_t rows = by_row ? output.shape[0] : 1;
    const std::size_t row_bytes = rows != 0 ? output.data.size() / rows : 0;
    const std::size_t count = std::min<std::size_t>(most, row_bytes / ElementSize(spec.type));
    const ClassLabels labels = LabelsOf(*message.catalog, message.model, index);
    std::string& text = result.texts.emplace_back();
    constexpr std::size_t kMinClassBytes = 7;
    bool fits = rows * count * kMinClassBytes <= room;
    for (std::size_t row = 0; fits && count != 0 && row < rows; ++row) {
      AppendRow(spec.type, output.data.substr(row * row_bytes, row_bytes), count, labels, text);
      fits = text.size() <= room;
    }
    if (!fits) {
      return absl::ResourceExhaustedError(Cat("the classes of output ", Quote(spec.name),
                                              " are larger than max_message, ",
                                              FormatBytes(limit)));
    }
    room -= text.size();
    output.shape.resize(by_row ? 1 : 0);
    output.shape.push_back(static_cast<std::int64_t>(count));
    output.data = text;
    output.of_bytes = true;
    spec.type = DataType::kBytes;
  }
  return absl::OkStatus();
}

}  // namespace laneway
