// The Open Inference Protocol's `infer`, with Triton's binary tensors and shared memory.

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/http/decoding.h"

namespace laneway::http {
namespace {

constexpr const char* kBinarySize = "binary_data_size";

// Removes a parameter that only HTTP has.
std::optional<bool> TakeSwitch(Parameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return std::nullopt;
  if (!found->second.has_bool_param())
    Reject(Cat("the parameter ", name, " must be true or false"));
  const bool value = found->second.bool_param();
  parameters.erase(found);
  return value;
}

Shape ReadShape(JsonValue value) {
  Shape shape;
  ForEachItem(value, "shape", [&](JsonValue size) {
    if (shape.size() == kMaxRank) Reject(Cat("its shape has a rank over ", kMaxRank));
    shape.push_back(AsInteger(size, "a size in its shape"));
  });
  return shape;
}

void CheckFillsShape(const JsonTensor& tensor, const Shape& shape) {
  if (const std::uint64_t needed = Require(ElementCount(shape)); needed != tensor.elements) {
    Reject(Cat("shape ", FormatShape(shape), " needs ", needed, " elements, but the data has ",
               tensor.elements));
  }
  if (tensor.nesting.size() > 1 && tensor.elements != 0 && tensor.nesting != shape) {
    Reject(Cat("its data is nested as ", FormatShape(tensor.nesting), ", and its shape is ",
               FormatShape(shape)));
  }
}

absl::Cord TakeBinary(Decoding& decoding, std::uint64_t bytes) {
  if (bytes > decoding.binary.size()) {
    Reject(Cat(kBinarySize, " is ", bytes, ", and only ", decoding.binary.size(),
               " bytes are left after the JSON, whose size Inference-Header-Content-Length gives"));
  }
  absl::Cord taken = decoding.binary.Subcord(0, bytes);
  decoding.binary.RemovePrefix(bytes);
  return taken;
}

void DecodeInput(JsonObject& object, std::string_view name, Decoding& decoding) {
  const std::string_view datatype = PeekString(object, "datatype", "it");
  const std::optional<DataType> type = ParseDataType(datatype);
  if (!type) Reject(Cat(Quote(datatype), " is not a datatype, such as FP32 or BYTES"));
  std::optional<Shape> shape;
  std::optional<JsonTensor> tensor;
  Parameters parameters;
  const auto read = [&](std::string_view key, JsonValue value) {
    if (key == "shape") {
      shape = ReadShape(value);
    } else if (key == "data") {
      if (!IsArray(value)) Reject("data must be an array, and is " + Spelling(value));
      tensor = decoding.Tensor(value, *type);
    } else if (key == "parameters") {
      ReadParameters(value, parameters);
    } else {
      RejectField(key, "an input");
    }
  };
  ForEachField(object, read, {"name", "datatype"});
  if (!shape) Reject("it has no shape");
  std::optional<RegionReference> shared;
  Require(DecodeTensorParameters(parameters, shared));
  const bool binary = parameters.contains(kBinarySize);
  if ((tensor ? 1 : 0) + (binary ? 1 : 0) + (shared ? 1 : 0) != 1) {
    Reject("it must have exactly one of data, binary_data_size and shared_memory_region");
  }
  absl::Cord data;
  if (binary) data = TakeBinary(decoding, Require(CountParameter(parameters, kBinarySize)));
  if (tensor) {
    CheckFillsShape(*tensor, *shape);
    data = absl::Cord(std::move(tensor->data));
  }
  decoding.AddInput(std::string(name), *type, *shape, std::move(data)).shared = std::move(shared);
  parameters.erase(std::string(kBinarySize));
  CollectTensorParameters(parameters, decoding.request);
}

// The whole body is the model's one input, or the one element of it if that is of BYTES.
void DecodeRaw(Decoding& decoding) {
  const std::vector<TensorSpec>& inputs = decoding.Model().inputs;
  const auto required = [&](const TensorSpec& spec) {
    return !spec.optional || inputs.size() == 1;
  };
  if (const auto count = std::ranges::count_if(inputs, required); count != 1) {
    Reject(Cat("a request with no JSON needs a model that requires one input, and not ", count));
  }
  const TensorSpec& spec = *std::ranges::find_if(inputs, required);
  Decoding::ReadInput(spec.name, [&] {
    absl::Cord data = std::exchange(decoding.binary, {});
    std::uint64_t elements = 1;
    if (spec.type == DataType::kBytes) {
      const auto length = static_cast<std::uint32_t>(data.size());
      data.Prepend(absl::string_view(reinterpret_cast<const char*>(&length), sizeof length));
    } else {
      elements = data.size() / ElementSize(spec.type);
    }
    decoding.AddInput(spec.name, spec.type, ShapeFor(spec, elements), std::move(data));
  });
}

class InferTranslator final : public Translator {
 public:
  void Decode(Decoding& decoding) override {
    if (decoding.raw) {
      binary_ = true;
      DecodeRaw(decoding);
      return;
    }
    decoding.ReadBody([&](JsonObject body) {
      ForEachField(
          body, [&](std::string_view key, JsonValue value) { DecodeField(key, value, decoding); });
    });
    binary_ = TakeSwitch(decoding.parameters, "binary_data_output").value_or(false);
    decoding.ApplyParameters();
  }

  [[nodiscard]] std::string_view RequestId() const override {
    return id_ ? *id_ : std::string_view();
  }
  [[nodiscard]] bool TakesParts() const override { return false; }

  [[nodiscard]] bool SendsBinary(const std::string& output) const override {
    const auto asked = std::ranges::find(outputs_, output, &Output::name);
    return asked == outputs_.end() ? binary_ : !asked->shared && asked->binary.value_or(binary_);
  }

  absl::Status Encode(const ReplyPart& part, HttpResponse& response) override {
    JsonWriter json(response.body);
    json.Object().Key("model_name").Text(part.model);
    json.Key("model_version").Text(std::to_string(part.version));
    if (id_) json.Key("id").Text(*id_);
    WriteReplyParameters(part, json);
    json.Key("outputs").Array();
    absl::InlinedVector<std::string_view, 2> binaries;
    for (const std::size_t index : part.chosen) {
      const TensorData& output = part.outputs[index];
      if (output.absent) continue;
      LANEWAY_RETURN_IF_ERROR(EncodeOutput(part.specs[index], output, json));
      if (SendsBinary(part.specs[index].name)) binaries.push_back(output.data);
    }
    json.EndArray().EndObject();
    if (binaries.empty()) return absl::OkStatus();
    response.content_type = "application/octet-stream";
    response.headers.emplace_back("Inference-Header-Content-Length",
                                  std::to_string(response.body.size()));
    for (const std::string_view data : binaries) response.body += data;
    return absl::OkStatus();
  }

 private:
  struct Output {
    std::string name;
    std::optional<bool> binary;
    std::optional<RegionReference> shared;
  };

  void DecodeField(std::string_view key, JsonValue value, Decoding& decoding) {
    if (key == "inputs") {
      ForEachItem(value, key, [&](JsonValue item) {
        JsonObject input = AsObject(item, "an input");
        const std::string_view name = PeekString(input, "name", "an input");
        Decoding::ReadInput(name, [&] { DecodeInput(input, name, decoding); });
      });
    } else if (key == "outputs") {
      ForEachItem(value, key, [&](JsonValue item) {
        DecodeOutput(AsObject(item, "an output"), decoding.request);
      });
    } else if (key == "parameters") {
      ReadParameters(value, decoding.parameters);
    } else if (key == "id") {
      const std::string_view id = AsString(value, key);
      Require(CheckIdSize(id.size()));
      id_ = id;
    } else if (key == "model_name") {
      AsString(value, key);  // KServe's client sends it. The path decides, as in KServe.
    } else {
      RejectField(key, "the request");
    }
  }

  void DecodeOutput(JsonObject object, Request& request) {
    if (outputs_.size() == kMaxTensors) Reject(Cat("there are over ", kMaxTensors, " outputs"));
    Output& output = outputs_.emplace_back();
    output.name = PeekString(object, "name", "an output");
    Parameters parameters;
    const auto read = [&](std::string_view key, JsonValue value) {
      if (key != "parameters") RejectField(key, "an output");
      ReadParameters(value, parameters);
    };
    ForEachField(object, read, {"name"});
    output.binary = TakeSwitch(parameters, "binary_data");
    RequestedOutput asked{output.name};
    if (const absl::Status status = DecodeOutputParameters(parameters, asked); !status.ok()) {
      Require(WithContext(status, "output " + Quote(output.name)));
    }
    CollectTensorParameters(parameters, request);
    output.shared = asked.shared;
    request.outputs.push_back(std::move(asked));
  }

  absl::Status EncodeOutput(const TensorSpec& spec, const TensorData& output,
                            JsonWriter& json) const {
    json.Object().Key("name").Text(spec.name).Key("datatype").Text(DataTypeName(spec.type));
    json.Key("shape").Array();
    for (const std::int64_t size : output.shape) json.Integer(size);
    json.EndArray();
    const auto asked = std::ranges::find(outputs_, spec.name, &Output::name);
    if (asked != outputs_.end() && asked->shared) {
      json.Key("parameters").Object().Key("shared_memory_region").Text(asked->shared->region);
      json.Key("shared_memory_byte_size").Integer(asked->shared->bytes).EndObject();
    } else if (SendsBinary(spec.name)) {
      json.Key("parameters").Object().Key(kBinarySize).Integer(output.data.size()).EndObject();
    } else {
      const absl::Status status = json.Key("data").Array().Elements(spec.type, output.data);
      if (!status.ok()) {
        return WithContext(status, Cat("output ", Quote(spec.name), " needs binary_data"));
      }
      json.EndArray();
    }
    json.EndObject();
    return absl::OkStatus();
  }

  std::optional<std::string> id_;
  bool binary_ = false;  // For the outputs that do not say.
  std::vector<Output> outputs_;
};

}  // namespace

std::unique_ptr<Translator> NewInferTranslator() { return std::make_unique<InferTranslator>(); }

}  // namespace laneway::http
