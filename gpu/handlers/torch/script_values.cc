#include "gpu/handlers/torch/script_values.h"

#include <ATen/core/jit_type.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "gpu/handlers/torch/errors.h"

// NOLINTBEGIN(misc-no-recursion): these go as deep as a value is nested.
namespace laneway::pytorch {
namespace {

using Kind = c10::TypeKind;

c10::TypePtr WithoutOptional(const c10::TypePtr& type) {
  return type->kind() == Kind::OptionalType ? type->containedType(0) : type;
}

bool IsPlain(const c10::Type& type) {
  const Kind kind = type.kind();
  return kind == Kind::IntType || kind == Kind::FloatType || kind == Kind::BoolType ||
         kind == Kind::NumberType || kind == Kind::StringType;
}

bool IsPlainList(const c10::Type& type) {
  return type.kind() == Kind::ListType && IsPlain(*type.containedType(0));
}

bool HoldsTensors(const c10::Type& type) {
  const bool keyed =
      type.kind() == Kind::DictType && type.containedType(0)->kind() == Kind::StringType;
  return (keyed || type.kind() == Kind::ListType) &&
         c10::TensorType::get()->isSubtypeOf(*type.containedTypes().back());
}

std::string FieldName(const c10::Type& tuple, std::size_t item) {
  const auto& schema = tuple.expectRef<c10::TupleType>().schema();
  return schema ? schema->arguments()[item].name() : "";
}

bool Accepts(const c10::Type& type, LanewayType declared) {
  const Kind kind = IsPlainList(type) ? type.containedType(0)->kind() : type.kind();
  if (declared == LANEWAY_BYTES) return kind == Kind::StringType;
  if (kind == Kind::BoolType) return declared == LANEWAY_BOOL;
  if (kind == Kind::IntType) return c10::isIntegralType(TorchType(declared), /*includeBool=*/false);
  return kind == Kind::FloatType || kind == Kind::NumberType ||
         c10::TensorType::get()->isSubtypeOf(type);
}

// Reading a tensor on the host also keeps the model from being captured with these values fixed.
c10::IValue Convert(const c10::TypePtr& type, const Port& port, const at::Tensor& tensor) {
  const bool is_list = IsPlainList(*type);
  if (!is_list && !IsPlain(*type)) return tensor;
  const c10::TypePtr element = is_list ? type->containedType(0) : type;
  const at::Tensor flat = tensor.cpu().flatten();
  c10::impl::GenericList items(element);
  if (element->kind() == Kind::StringType) {
    for (std::string& string : UnpackText(flat)) items.emplace_back(std::move(string));
  } else if (element->kind() == Kind::BoolType) {
    for (std::int64_t i = 0; i < flat.numel(); ++i) items.emplace_back(flat[i].item<bool>());
  } else if (element->kind() == Kind::FloatType || flat.is_floating_point()) {
    const at::Tensor reals = flat.to(at::kDouble);
    for (const double real : at::ArrayRef(reals.const_data_ptr<double>(), reals.numel())) {
      items.emplace_back(real);
    }
  } else {
    const at::Tensor wholes = flat.to(at::kLong);
    for (const auto whole : at::ArrayRef(wholes.const_data_ptr<std::int64_t>(), wholes.numel())) {
      if (whole < 0 && port.type == LANEWAY_UINT64) {
        Refuse("input '", port.name, "' has a value too large for an int");
      }
      items.emplace_back(whole);
    }
  }
  if (is_list) return items;
  if (items.size() != 1) {
    Refuse("input '", port.name, "' has ", items.size(), " elements, and the model takes one ",
           type->annotation_str());
  }
  return items.get(0);
}

Result PlainResult(const c10::Type& element, at::ArrayRef<c10::IValue> items) {
  std::vector<std::string> strings;
  std::vector<std::int64_t> wholes;
  std::vector<double> reals;
  for (const c10::IValue& item : items) {
    if (item.isString()) {
      strings.push_back(item.toStringRef());
    } else if (element.kind() == Kind::IntType || element.kind() == Kind::BoolType) {
      wholes.push_back(item.toScalar().toLong());
    } else {
      reals.push_back(item.toScalar().toDouble());
    }
  }
  if (element.kind() == Kind::StringType) {
    return {.tensor = PackText(strings), .kind = Result::Kind::kText};
  }
  at::Tensor numbers = at::tensor(wholes, at::kLong);
  if (element.kind() == Kind::BoolType) {
    numbers = numbers.to(at::kBool);
  } else if (element.kind() != Kind::IntType) {
    numbers = at::tensor(reals, at::kDouble);
  }
  return {.tensor = numbers, .kind = Result::Kind::kNumbers};
}

// What a container's `index`th type is declared as, where the function declares more than Any.
c10::TypePtr PartOf(const c10::TypePtr& type, Kind kind, std::size_t index) {
  return type->kind() == kind ? type->containedType(index) : c10::AnyType::get();
}

void Flatten(const c10::IValue& value, const c10::TypePtr& declared, const std::string& name,
             std::vector<Result>& results) {
  const c10::TypePtr type = WithoutOptional(declared);
  const std::size_t first = results.size();
  if (value.isNone() || value.isTensor()) {
    results.push_back({.tensor = value.isNone() ? at::Tensor() : value.toTensor()});
  } else if (value.isTuple()) {
    const auto& items = value.toTupleRef().elements();
    for (std::size_t i = 0; i < items.size(); ++i) {
      Flatten(items[i], PartOf(type, Kind::TupleType, i),
              type->kind() == Kind::TupleType ? FieldName(*type, i) : "", results);
    }
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      Flatten(entry.value(), PartOf(type, Kind::DictType, 1),
              entry.key().isString() ? entry.key().toStringRef() : "", results);
    }
  } else if (IsPlainList(*value.type())) {
    results.push_back(PlainResult(*value.type()->containedType(0), value.toListRef()));
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) {
      Flatten(item, PartOf(type, Kind::ListType, 0), "", results);
    }
  } else if (IsPlain(*value.type())) {
    results.push_back(PlainResult(*value.type(), value));
  } else {
    throw HandlerError(LANEWAY_FAILED,
                       Cat("the model returns ", value.tagKind(), ", which no tensor can hold"));
  }
  const bool single =
      !value.isTuple() && !value.isGenericDict() && (!value.isList() || IsPlainList(*value.type()));
  for (std::size_t i = first; i < results.size(); ++i) {
    results[i].optional |= declared->kind() == Kind::OptionalType;
    if (!name.empty()) results[i].name = single ? name : Cat(name, '.', i - first);
  }
}

}  // namespace

ScriptArguments::ScriptArguments(const std::vector<c10::Argument>& arguments,
                                 const std::vector<Port>& ports)
    : ports_(ports) {
  for (const c10::Argument& argument : arguments) {
    arguments_.push_back(Describe(argument.type(), argument.name()));
    arguments_.back().default_value = argument.default_value();
  }
  SizeCollection();
  std::vector<Node*> leaves;
  Parameters parameters;
  for (Node& argument : arguments_) CollectLeaves(argument, true, leaves, parameters);
  for (const std::size_t index : Bind(NamesOf(ports), parameters, "input")) {
    Node& leaf = *leaves[index];
    const Port& port = ports[optional_.size()];
    if (!Accepts(*leaf.type, port.type)) {
      Refuse("input '", port.name, "' has a type that cannot be passed to the model as ",
             leaf.type->annotation_str());
    }
    leaf.input = optional_.size();
    optional_.push_back(leaf.nullable || leaf.default_value);
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i]->input || !parameters[i].required) continue;
    Refuse("forward() takes more than the ", ports.size(),
           " inputs declared: ", ListParameters(parameters));
  }
}

ScriptArguments::Node ScriptArguments::Describe(const c10::TypePtr& type, const std::string& name) {
  Node node{.type = WithoutOptional(type),
            .name = name,
            .nullable = c10::NoneType::get()->isSubtypeOf(*type)};
  const bool is_tuple = node.type->kind() == Kind::TupleType;
  node.is_leaf = !is_tuple && !HoldsTensors(*node.type);
  for (std::size_t i = 0; is_tuple && i < node.type->containedTypeSize(); ++i) {
    node.items.push_back(Describe(node.type->containedType(i), FieldName(*node.type, i)));
  }
  return node;
}

void ScriptArguments::CollectLeaves(Node& node, bool required, std::vector<Node*>& leaves,
                                    Parameters& parameters) {
  required = required && !node.nullable && !node.default_value;
  for (Node& item : node.items) CollectLeaves(item, required, leaves, parameters);
  if (!node.is_leaf) return;
  leaves.push_back(&node);
  parameters.push_back({node.name, required});
}

ScriptArguments::Node* ScriptArguments::FirstCollection(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (HoldsTensors(*node.type)) return &node;
    if (Node* inner = FirstCollection(node.items)) return inner;
  }
  return nullptr;
}

// Gives the first list or dict an item for each input that no other argument takes.
void ScriptArguments::SizeCollection() {
  Node* collection = FirstCollection(arguments_);
  if (collection == nullptr) return;
  collection->items = {Describe(c10::TensorType::get(), "")};
  std::vector<Node*> leaves;
  Parameters parameters;
  for (Node& argument : arguments_) CollectLeaves(argument, true, leaves, parameters);
  const auto marker = std::ranges::find(leaves, collection->items.data()) - leaves.begin();
  auto count = std::ssize(ports_) - marker;
  for (const Parameter& later : std::span(parameters).subspan(marker + 1)) {
    if (later.required || std::ranges::count(ports_, later.name, &Port::name) != 0) --count;
  }
  const bool named = count == 1 && collection->type->kind() == Kind::ListType;
  collection->items.assign(std::max<std::ptrdiff_t>(count, 0),
                           Describe(c10::TensorType::get(), named ? collection->name : ""));
}

bool ScriptArguments::IsOptional(std::size_t input) const { return optional_[input]; }

// Nothing if a value that the model needs is missing.
std::optional<c10::IValue> ScriptArguments::Build(const Node& node, const Tensors& inputs) const {
  if (node.input && inputs[*node.input].defined()) {
    return Convert(node.type, ports_[*node.input], inputs[*node.input]);
  }
  std::optional<c10::IValue> fallback = node.default_value;
  if (!fallback && node.nullable) fallback = c10::IValue();
  if (node.is_leaf || (node.items.empty() && fallback)) return fallback;
  std::vector<c10::IValue> items;
  for (const Node& item : node.items) {
    if (std::optional<c10::IValue> value = Build(item, inputs)) items.push_back(*std::move(value));
  }
  if (items.size() != node.items.size()) return items.empty() ? fallback : std::nullopt;
  if (node.type->kind() == Kind::TupleType) {
    return c10::ivalue::Tuple::createNamed(std::move(items), node.type->expect<c10::TupleType>());
  }
  if (node.type->kind() == Kind::ListType) {
    c10::impl::GenericList list(node.type->containedType(0));
    for (c10::IValue& item : items) list.push_back(std::move(item));
    return list;
  }
  c10::impl::GenericDict dict(node.type->containedType(0), node.type->containedType(1));
  for (std::size_t i = 0; i < items.size(); ++i) {
    dict.insert(ports_[*node.items[i].input].name, std::move(items[i]));
  }
  return dict;
}

std::vector<c10::IValue> ScriptArguments::From(const Tensors& inputs) const {
  std::vector<c10::IValue> values;
  for (const Node& argument : arguments_) {
    std::optional<c10::IValue> value = Build(argument, inputs);
    if (!value) Refuse("argument '", argument.name, "' of forward() lacks some of its tensors");
    values.push_back(*std::move(value));
  }
  return values;
}

Results ScriptResults(const c10::IValue& value, const c10::TypePtr& type) {
  Results results{.is_dict = value.isGenericDict() &&
                             value.toGenericDict().keyType()->kind() == Kind::StringType};
  Flatten(value, type, "", results.values);
  return results;
}

}  // namespace laneway::pytorch
// NOLINTEND(misc-no-recursion)
