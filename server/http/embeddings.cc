// OpenAI's /v1/embeddings.

#include <absl/strings/escaping.h>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/http/openai.h"

namespace laneway::http {
namespace {

class EmbeddingsTranslator final : public Translator {
 public:
  void Decode(Decoding& decoding) override {
    DecodeOpenAiBody(
        decoding, ServesEmbeddings,
        "the tensors for embeddings: an input `text` of BYTES [-1], and an output `embedding` of "
        "FP32 [-1,N] that is not streamed",
        [&](std::string_view key, JsonValue value) { return DecodeField(key, value, decoding); });
    if (texts_ == 0) Reject("input must be a string, or an array of at least one");
  }

  [[nodiscard]] bool TakesParts() const override { return false; }

  absl::Status Encode(const ReplyPart& part, HttpResponse& response) override {
    const TensorData* vectors = FindOutput(part, "embedding", DataType::kFp32);
    if (vectors == nullptr || vectors->shape.size() != 2 || vectors->shape[0] != texts_) {
      return absl::InternalError(
          Cat("the model did not give one embedding for each of the ", texts_, " texts"));
    }
    JsonWriter json(response.body);
    json.Object().Key("object").Text("list").Key("model").Text(part.model).Key("data").Array();
    const std::size_t bytes = vectors->data.size() / texts_;
    for (std::int64_t index = 0; index < texts_; ++index) {
      const std::string_view row = vectors->data.substr(index * bytes, bytes);
      json.Object().Key("object").Text("embedding").Key("index").Integer(index).Key("embedding");
      if (base64_) {
        json.Text(absl::Base64Escape({row.data(), row.size()}));
      } else {
        const absl::Status status = json.Array().Elements(DataType::kFp32, row);
        if (!status.ok()) return WithContext(status, Cat("embedding ", index));
        json.EndArray();
      }
      json.EndObject();
    }
    json.EndArray();
    if (const std::optional<std::int64_t> tokens = TokenCount(part, kPromptTokens)) {
      json.Key("usage").Object().Key(kPromptTokens).Integer(*tokens);
      json.Key("total_tokens").Integer(*tokens).EndObject();
    }
    json.EndObject();
    return absl::OkStatus();
  }

 private:
  bool DecodeField(std::string_view key, JsonValue value, Decoding& decoding) {
    if (key == "input") {
      DecodeTexts(value, decoding);
    } else if (key == "encoding_format") {
      const std::string_view format = AsString(value, key);
      base64_ = format == "base64";
      if (!base64_ && format != "float") {
        Reject(Cat("encoding_format is ", Quote(format), ", and not float or base64"));
      }
    } else if (key == "dimensions") {
      const std::int64_t size = FindTensor(decoding.Model().outputs, "embedding")->shape[1];
      if (size == kAnySize) return false;  // Then it is for the model to choose.
      if (const std::int64_t asked = AsInteger(value, key); asked != size) {
        Reject(Cat("dimensions is ", asked, ", and the model's embeddings have ", size));
      }
    } else {
      return false;
    }
    return true;
  }

  void DecodeTexts(JsonValue value, Decoding& decoding) {
    try {
      JsonTensor texts = decoding.Tensor(value, DataType::kBytes);
      if (texts.nesting.size() > 1) Reject("its arrays are nested");
      texts_ = static_cast<std::int64_t>(texts.elements);
      decoding.AddInput("text", DataType::kBytes, {texts_}, absl::Cord(std::move(texts.data)));
    } catch (const Rejection& rejection) {
      const bool invalid = absl::IsInvalidArgument(rejection.status);
      Require(WithContext(rejection.status, invalid ? "input takes texts, not tokens" : "input"));
    }
  }

  std::int64_t texts_ = 0;
  bool base64_ = false;
};

}  // namespace

bool ServesEmbeddings(const ModelReport& model) {
  return !model.streams && Declares(model.inputs, "text", DataType::kBytes) &&
         FindTensor(model.inputs, "text")->shape == Shape{kAnySize} &&
         Declares(model.outputs, "embedding", DataType::kFp32) &&
         FindTensor(model.outputs, "embedding")->shape.size() == 2;
}

std::unique_ptr<Translator> NewEmbeddingsTranslator() {
  return std::make_unique<EmbeddingsTranslator>();
}

}  // namespace laneway::http
