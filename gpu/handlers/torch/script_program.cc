// TorchScript.
#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/csrc/jit/serialization/import.h>

#include <algorithm>
#include <set>

#include "gpu/handlers/torch/errors.h"
#include "gpu/handlers/torch/formats.h"

namespace laneway::pytorch {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): as deep as the result is nested.
void Flatten(const c10::IValue& value, Tensors& tensors) {
  if (value.isTensor()) {
    tensors.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) Flatten(item, tensors);
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) Flatten(item, tensors);
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) Flatten(entry.value(), tensors);
  } else if (!value.isNone()) {
    throw HandlerError(LANEWAY_FAILED, Text("the model returns ", value.tagKind(), ", no tensor"));
  }
}

// A dict's entry that holds several tensors gives KEY.0, KEY.1 and so on.
Results ResultsOf(const c10::IValue& value) {
  Results results;
  if (!value.isGenericDict() ||
      value.toGenericDict().keyType()->kind() != c10::TypeKind::StringType) {
    Flatten(value, results.tensors);
    return results;
  }
  for (const auto& entry : value.toGenericDict()) {
    Flatten(entry.value(), results.tensors);
    const std::string& key = entry.key().toStringRef();
    for (int part = 0; results.keys.size() < results.tensors.size(); ++part) {
      results.keys.push_back(entry.value().isTensor() ? key : Text(key, '.', part));
    }
  }
  return results;
}

class Script final : public Program {
 public:
  Script(const Settings& settings, std::optional<at::Device> device)
      : module_(torch::jit::load(settings.file, device)), forward_(module_.get_method("forward")) {
    for (torch::jit::Module part : module_.modules()) {
      if (part.hasattr("training")) part.setattr("training", false);
    }
    for (const at::Tensor& weight : module_.parameters()) types_.insert(weight.scalar_type());
    // Freezing turns weights into constants.
    for (const torch::jit::Node* node : forward_.graph()->nodes()) {
      if (node->kind() != c10::prim::Constant) continue;
      const std::optional<c10::IValue> value = torch::jit::toIValue(node->output());
      if (value && value->isTensor()) types_.insert(value->toTensor().scalar_type());
    }
    const std::vector<c10::Argument>& all = forward_.function().getSchema().arguments();
    arguments_.assign(all.begin() + 1, all.end());
    for (const Port& input : settings.inputs) names_.push_back(input.name);
    by_name_ = std::ranges::all_of(names_, [this](const std::string& name) {
      return std::ranges::any_of(arguments_, [&](const c10::Argument& argument) {
        return argument.name() == name && c10::TensorType::get()->isSubtypeOf(*argument.type());
      });
    });
  }

  [[nodiscard]] std::string kind() const override { return "TorchScript"; }
  [[nodiscard]] bool Holds(at::ScalarType type) const override { return types_.contains(type); }

  [[nodiscard]] Results Run(const Tensors& inputs, void* /*stream*/) const override {
    // The optimiser would stop to compile, for seconds, when a new shape comes.
    const torch::jit::GraphOptimizerEnabledGuard as_written(false);
    return ResultsOf(by_name_ ? forward_({}, Named(inputs)) : forward_(Ordered(inputs)));
  }

 private:
  [[nodiscard]] torch::jit::Kwargs Named(const Tensors& inputs) const {
    torch::jit::Kwargs named;
    for (std::size_t i = 0; i < inputs.size(); ++i) named.emplace(names_[i], inputs[i]);
    return named;
  }

  [[nodiscard]] std::vector<c10::IValue> Ordered(const Tensors& inputs) const {
    std::vector<c10::IValue> values;
    for (std::size_t next = 0; next < inputs.size();) {
      if (values.size() == arguments_.size()) {
        Refuse(inputs.size(), " inputs are declared, and forward() takes ", next);
      }
      values.push_back(Take(*arguments_[values.size()].type(), inputs, next));
    }
    return values;
  }

  // One argument, made of the inputs from `next` on. A list or a dict takes all that are left.
  // NOLINTNEXTLINE(misc-no-recursion): as deep as the argument is nested.
  c10::IValue Take(const c10::Type& type, const Tensors& inputs, std::size_t& next) const {
    if (type.kind() == c10::TypeKind::TupleType) {
      std::vector<c10::IValue> items;
      for (const c10::TypePtr& item : type.containedTypes()) {
        items.push_back(Take(*item, inputs, next));
      }
      return c10::ivalue::Tuple::create(std::move(items));
    }
    if (type.kind() == c10::TypeKind::ListType) {
      c10::List<at::Tensor> list;
      for (; next < inputs.size(); ++next) list.push_back(inputs[next]);
      return list;
    }
    if (type.kind() == c10::TypeKind::DictType) {
      c10::Dict<std::string, at::Tensor> dict;
      for (; next < inputs.size(); ++next) dict.insert(names_[next], inputs[next]);
      return dict;
    }
    if (next == inputs.size()) Refuse("forward() takes more than the ", next, " inputs declared");
    return inputs[next++];
  }

  torch::jit::Module module_;
  torch::jit::Method forward_;
  std::vector<c10::Argument> arguments_;
  std::vector<std::string> names_;
  bool by_name_ = false;
  std::set<at::ScalarType> types_;
};

}  // namespace

std::unique_ptr<Program> OpenScript(const Settings& settings, at::Device device, bool as_saved) {
  return std::make_unique<Script>(settings, as_saved ? std::nullopt : std::optional(device));
}

}  // namespace laneway::pytorch
