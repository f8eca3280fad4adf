// What OpenAI's two routes of inference share.
#pragma once

#include "server/http/decoding.h"

namespace laneway::http {

// An output that a model may have, with its token count or counts.
inline constexpr const char* kPromptTokens = "prompt_tokens";

// Whether there is a tensor of this name and type.
bool Declares(std::span<const TensorSpec> specs, std::string_view name, DataType type);

// Finds the model, which `serves` must accept, or the error says that it lacks `convention`. Then
// it offers each field to `take`. One that is not taken goes to the model, or is rejected by name
// if the model cannot read it.
void DecodeOpenAiBody(Decoding& decoding, bool (*serves)(const ModelReport&),
                      const char* convention,
                      absl::FunctionRef<bool(std::string_view, JsonValue)> take);

// Null if the part has no such output.
const TensorData* FindOutput(const ReplyPart& part, std::string_view name, DataType type);
// The sum of an output of INT32, if the part has it.
std::optional<std::int64_t> TokenCount(const ReplyPart& part, std::string_view name);

}  // namespace laneway::http
