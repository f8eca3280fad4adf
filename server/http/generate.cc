// Triton's `generate` and `generate_stream`, whose fields are the model's tensors by name.

#include <map>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/http/decoding.h"

namespace laneway::http {
namespace {

class GenerateTranslator final : public Translator {
 public:
  explicit GenerateTranslator(bool events) : events_(events) {}

  void Decode(Decoding& decoding) override {
    const ModelReport& model = decoding.Model();
    for (const char* own : {"id", "model_name", "model_version", "parameters", "error"}) {
      if (FindTensor(model.outputs, own) == nullptr) continue;
      Reject(Cat("the model's output ", own, " has the name of a field of the reply: use infer"));
    }
    decoding.ReadBody([&](JsonObject body) {
      ForEachField(body, [&](std::string_view key, JsonValue value) {
        if (FindTensor(model.inputs, key) != nullptr || (key != "id" && key != "parameters")) {
          decoding.AddField(key, value);
        } else if (key == "id") {
          Require(CheckIdSize(id_.emplace(AsString(value, key)).size()));
        } else {
          // Triton lets inputs stand here too.
          ForEachField(AsObject(value, key), [&](std::string_view name, JsonValue inner) {
            decoding.AddField(name, inner);
          });
        }
      });
    });
    decoding.ApplyParameters();
  }

  [[nodiscard]] std::string_view RequestId() const override {
    return id_ ? *id_ : std::string_view();
  }
  [[nodiscard]] bool SendsEvents() const override { return events_; }

  absl::Status Encode(const ReplyPart& part, HttpResponse& response) override {
    if (!events_) return EncodeOnlyPart(part, response);
    if (!part.silent) {
      absl::Status status;
      AppendEvent(response.body, [&](JsonWriter& json) { status = WritePart(part, json); });
      return status;
    }
    for (const auto& [name, text] : texts_) {
      LANEWAY_RETURN_IF_ERROR(WithContext(text.End(), "output " + Quote(name)));
    }
    return absl::OkStatus();
  }

 private:
  // A model that streams may be called so too, if it gives exactly one part.
  absl::Status EncodeOnlyPart(const ReplyPart& part, HttpResponse& response) {
    if (part.silent == (only_part_.size() == 0)) {
      return absl::InvalidArgumentError(Cat("the model gave ",
                                            part.silent ? "no part" : "more than one part",
                                            ": call it with generate_stream"));
    }
    JsonWriter json(only_part_);
    if (!part.silent) LANEWAY_RETURN_IF_ERROR(WritePart(part, json));
    if (part.final) response.body = std::move(only_part_);
    return absl::OkStatus();
  }

  absl::Status WritePart(const ReplyPart& part, JsonWriter& json) {
    json.Object();
    if (id_) json.Key("id").Text(*id_);
    json.Key("model_name").Text(part.model).Key("model_version").Text(std::to_string(part.version));
    if (!part.ignored_parameters.empty()) WriteReplyParameters(part, json);
    for (const std::size_t index : part.chosen) {
      if (part.outputs[index].absent) continue;
      const TensorSpec& spec = part.specs[index];
      const absl::Status status = WriteOutput(spec, part.outputs[index], part.final, json);
      if (!status.ok()) return WithContext(status, "output " + Quote(spec.name));
    }
    json.EndObject();
    return absl::OkStatus();
  }

  // As in Triton, one element is a bare value, and any other number of them is a flat array.
  absl::Status WriteOutput(const TensorSpec& spec, const TensorData& output, bool final,
                           JsonWriter& json) {
    json.Key(spec.name);
    LANEWAY_ASSIGN_OR_RETURN(const std::uint64_t elements, ElementCount(output.shape));
    if (elements != 1) {
      LANEWAY_RETURN_IF_ERROR(json.Array().Elements(spec.type, output.data));
      json.EndArray();
      return absl::OkStatus();
    }
    if (spec.type != DataType::kBytes || !events_ || final) {
      return json.Elements(spec.type, output.data);
    }
    std::string whole;
    AppendBytesElement(texts_[spec.name].Add(output.data.substr(sizeof(std::uint32_t))), whole);
    return json.Elements(spec.type, whole);
  }

  const bool events_;
  std::optional<std::string> id_;
  Body only_part_;
  std::map<std::string, WholeCharacters> texts_;  // By output.
};

}  // namespace

std::unique_ptr<Translator> NewGenerateTranslator() {
  return std::make_unique<GenerateTranslator>(/*events=*/false);
}

std::unique_ptr<Translator> NewGenerateStreamTranslator() {
  return std::make_unique<GenerateTranslator>(/*events=*/true);
}

}  // namespace laneway::http
