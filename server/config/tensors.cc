// The keys of a model's inputs and outputs.

#include <limits>
#include <set>

#include "core/base/text.h"
#include "server/config/choices.h"
#include "server/config/sections.h"

namespace laneway::config {
namespace {

// One item of `inputs` or `outputs`.
struct TensorEntry {
  TensorSpec spec;
  std::map<std::size_t, SizeFormula> formulas;  // The named sizes, by axis.
};

DataType ReadType(const Field& field) {
  std::vector<std::string_view> names;
  for (const DataTypeInfo& info : kDataTypes) {
    if (Keyword(info.name) == Keyword(field.Text())) return info.type;
    names.push_back(info.name);
  }
  field.Fail(Cat("unknown type ", Quote(field.Text()), "; ", OfferChoices(field.Text(), names)));
}

// Returns nullopt if the size is a plain number.
std::optional<SizeFormula> ReadFormula(const Field& item) {
  if (item.Text().find_first_not_of("+-0123456789") == std::string::npos) return std::nullopt;
  std::optional<SizeFormula> formula = SizeFormula::Parse(item.Text());
  // Keras writes None for any size, and two of those need not be equal.
  if (!formula || Keyword(item.Text()) == "none") {
    item.Fail(Cat(Quote(item.Text()), " is not a size: write a number, -1 for any size, or a name ",
                  "such as tokens, tokens+1 or 2*pairs"));
  }
  return formula;
}

void ReadShape(const Field& field, TensorEntry& tensor) {
  if (!field.is_list()) field.Fail("expected a list of sizes such as [-1, 512]");
  const auto number = AsInteger(kAnySize, std::numeric_limits<std::int64_t>::max());
  Shape fixed;
  for (const Field& item : field.Items(kMaxRank)) {
    const std::optional<SizeFormula> formula = ReadFormula(item);
    if (formula) tensor.formulas.emplace(tensor.spec.shape.size(), *formula);
    const std::int64_t size = formula ? kAnySize : number.read(item);
    if (size == 0) item.Fail("a size is positive, or -1 for one that varies");
    tensor.spec.shape.push_back(size);
    if (size != kAnySize) fixed.push_back(size);
  }
  if (const auto bytes = ByteSize(tensor.spec.type, fixed); !bytes.ok()) {
    field.Fail(std::string(bytes.status().message()));
  }
}

Value PrintShape(const TensorEntry& tensor) {
  Value sizes(Node::Kind::kList, kOneLine);
  for (const std::int64_t size : tensor.spec.shape) sizes.children.emplace_back(Cat(size));
  for (const auto& [axis, formula] : tensor.formulas) sizes.children.at(axis) = formula.text;
  return sizes;
}

// Keeps a reference to `earlier`, whose names a new tensor may not reuse.
Keys<TensorEntry> TensorKeys(const std::vector<TensorSpec>& earlier) {
  // Exporters choose names such as "input:0" and "/fc/Gemm", so any printable text is allowed.
  const auto name = AsText([&](const Field& field) {
    if (!IsPrintable(field.Text(), kMaxTensorName)) {
      field.Fail(Cat("a tensor's name is 1 to ", kMaxTensorName, " bytes of printable text"));
    }
    field.CheckUnused(NamesOf(earlier));
    return field.Text();
  });
  const Codec<DataType> type{ReadType, [](DataType value) { return Cat(DataTypeName(value)); }};
  return {
      {"name", kReload, Inside(&TensorEntry::spec, Member(&TensorSpec::name, name)), kRequired},
      {"type", kReload, Inside(&TensorEntry::spec, Member(&TensorSpec::type, type)), kRequired},
      {"shape", kReload, {ReadShape, PrintShape}, kRequired},
  };
}

// A name gets its value from a size in which it is the only name. A formula that uses any other
// name could never be checked.
void CheckNamesDefined(const Field& list, const ModelSpec& spec) {
  std::vector<NamedSize> sizes = spec.input_sizes;
  sizes.insert(sizes.end(), spec.output_sizes.begin(), spec.output_sizes.end());
  std::set<std::string> defined;
  for (const NamedSize& size : sizes) {
    if (size.formula.Names().size() == 1) defined.insert(size.formula.Names().front());
  }
  for (const NamedSize& size : sizes) {
    for (const std::string& name : size.formula.Names()) {
      if (defined.contains(name)) continue;
      list.Fail(Cat(Quote(name), ", in ", size.formula.text, ", is the size of no dimension"));
    }
  }
}

}  // namespace

Binding<ModelSpec> TensorsSection(std::vector<TensorSpec> ModelSpec::* tensors,
                                  std::vector<NamedSize> ModelSpec::* named_sizes) {
  const auto read = [=](const Field& list, ModelSpec& spec) {
    const std::vector<Field> items = list.Items(kMaxTensors);
    if (items.empty()) return;  // An empty key keeps what the model's file describes.
    (spec.*tensors).clear();
    (spec.*named_sizes).clear();
    for (const Field& item : items) {
      TensorEntry entry{};
      ReadKeys(item, TensorKeys(spec.*tensors), entry);
      for (const auto& [axis, formula] : entry.formulas) {
        (spec.*named_sizes).push_back({(spec.*tensors).size(), axis, formula});
      }
      (spec.*tensors).push_back(std::move(entry.spec));
    }
    CheckNamesDefined(list, spec);
  };
  const auto print = [=](const ModelSpec& spec) {
    std::vector<TensorEntry> entries;
    for (const TensorSpec& tensor : spec.*tensors) entries.push_back({tensor});
    for (const NamedSize& size : spec.*named_sizes) {
      entries.at(size.tensor).formulas.emplace(size.axis, size.formula);
    }
    return PrintList(TensorKeys(spec.*tensors), entries);
  };
  return {read, print};
}

}  // namespace laneway::config
