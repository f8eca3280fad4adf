#include "server/http/openai.h"

#include <cstring>

#include "core/base/text.h"

namespace laneway::http {

bool Declares(std::span<const TensorSpec> specs, std::string_view name, DataType type) {
  const TensorSpec* spec = FindTensor(specs, name);
  return spec != nullptr && spec->type == type;
}

void DecodeOpenAiBody(Decoding& decoding, bool (*serves)(const ModelReport&),
                      const char* convention,
                      absl::FunctionRef<bool(std::string_view, JsonValue)> take) {
  Request& request = decoding.request;
  decoding.ReadBody([&](JsonObject body) {
    request.model = PeekString(body, "model", "the request");
    if (!serves(decoding.Model())) Reject(Cat("model ", request.model, " lacks ", convention));
    const auto read = [&](std::string_view key, JsonValue value) {
      if (key == "user") {
        AsString(value, key);  // It names the caller's own user, and changes no answer.
      } else if (!take(key, value)) {
        decoding.AddField(key, value);
      }
    };
    ForEachField(body, read, {"model"});
  });
  decoding.ApplyParameters();
  if (decoding.Model().takes_parameters || request.parameters.empty()) return;
  const auto first = std::ranges::min_element(request.parameters, {}, &Parameter::name);
  Reject(Cat("the field ", Quote(first->name), " is not supported: model ", request.model,
             " has no such input, and takes no parameters"));
}

const TensorData* FindOutput(const ReplyPart& part, std::string_view name, DataType type) {
  if (part.silent || !Declares(part.specs, name, type)) return nullptr;
  const TensorData& output = part.outputs[FindTensor(part.specs, name) - part.specs.data()];
  return output.absent ? nullptr : &output;
}

std::optional<std::int64_t> TokenCount(const ReplyPart& part, std::string_view name) {
  const TensorData* counts = FindOutput(part, name, DataType::kInt32);
  if (counts == nullptr) return std::nullopt;
  std::int64_t sum = 0;
  for (std::size_t at = 0; at < counts->data.size(); at += sizeof(std::int32_t)) {
    std::int32_t count = 0;
    std::memcpy(&count, counts->data.data() + at, sizeof count);
    sum += count;
  }
  return sum;
}

}  // namespace laneway::http
