// OpenAI's /v1/chat/completions.

#include <absl/strings/str_cat.h>

#include <atomic>
#include <ctime>
#include <random>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "server/http/openai.h"

namespace laneway::http {
namespace {

constexpr const char* kCompletionTokens = "completion_tokens";

std::string NewCompletionId() {
  static const std::uint32_t kProcess = std::random_device()();
  static std::atomic<std::uint64_t> count = 0;
  return absl::StrCat("chatcmpl-", absl::Hex(kProcess, absl::kZeroPad8), absl::Hex(++count));
}

// A string, or a list of parts of the type "text", which are joined as they are.
std::string ReadContent(JsonValue value) {
  if (!IsArray(value)) return std::string(AsString(value, "a message's content"));
  std::string content;
  ForEachItem(value, "content", [&](JsonValue item) {
    constexpr const char* kOwner = "a part of a message's content";
    JsonObject part = AsObject(item, kOwner);
    if (const std::string_view type = PeekString(part, "type", kOwner); type != "text") {
      Reject(Cat("content of the type ", Quote(type), " is not supported"));
    }
    content += PeekString(part, "text", kOwner);
    const auto reject = [&](std::string_view key, JsonValue) { RejectField(key, kOwner); };
    ForEachField(part, reject, {"type", "text"});
  });
  return content;
}

void DecodeMessages(JsonValue list, Decoding& decoding) {
  std::vector<std::pair<std::string_view, std::string>> messages;
  ForEachItem(list, "messages", [&](JsonValue item) {
    JsonObject message = AsObject(item, "a message");
    const std::string_view role = PeekString(message, "role", "a message");
    if (role != "system" && role != "developer" && role != "user" && role != "assistant") {
      Reject(Cat("the role ", Quote(role), " is not supported"));
    }
    std::optional<std::string> content;
    const auto read = [&](std::string_view key, JsonValue value) {
      if (key != "content") RejectField(key, "a message");
      content = ReadContent(value);
    };
    ForEachField(message, read, {"role"});
    if (!content) Reject(Cat("message ", messages.size(), " has no content"));
    // "developer" is OpenAI's newer word for the same role, and chat templates know the older.
    messages.emplace_back(role == "developer" ? "system" : role, *std::move(content));
  });
  if (messages.empty() || messages.back().first != "user") {
    Reject("messages must end with one whose role is user");
  }
  std::string prompt;
  AppendBytesElement(messages.back().second, prompt);
  decoding.AddInput("prompt", DataType::kBytes, {1}, absl::Cord(std::move(prompt)));
  messages.pop_back();
  if (FindTensor(decoding.Model().inputs, "history") == nullptr) {
    if (messages.empty()) return;
    Reject("messages may have only one message, since the model has no input `history`");
  }
  std::string history;
  for (const auto& [role, content] : messages) {
    AppendBytesElement(role, history);
    AppendBytesElement(content, history);
  }
  decoding.AddInput("history", DataType::kBytes, {std::ssize(messages), 2},
                    absl::Cord(std::move(history)));
}

// All the elements of an output of BYTES, joined. Empty if the part has no such output.
absl::StatusOr<std::string> TextOf(const ReplyPart& part, std::string_view name) {
  std::string text;
  if (const TensorData* output = FindOutput(part, name, DataType::kBytes)) {
    LANEWAY_ASSIGN_OR_RETURN(const auto elements, SplitBytesElements(output->data));
    for (const std::string_view element : elements) text += element;
  }
  return text;
}

class ChatTranslator final : public Translator {
 public:
  void Decode(Decoding& decoding) override {
    max_text_ = decoding.max_message;
    DecodeOpenAiBody(
        decoding, ServesChat,
        "the tensors for chat: an input `prompt` of BYTES [1], and an output `text` of BYTES",
        [&](std::string_view key, JsonValue value) { return DecodeField(key, value, decoding); });
    if (!has_messages_) Reject("the request has no messages");
    const std::vector<TensorSpec>& outputs = decoding.Model().outputs;
    if (usage_wanted_ && !(Declares(outputs, kPromptTokens, DataType::kInt32) &&
                           Declares(outputs, kCompletionTokens, DataType::kInt32))) {
      Reject("include_usage is not supported: the model does not count its tokens");
    }
  }

  [[nodiscard]] bool SendsEvents() const override { return stream_; }

  absl::Status Encode(const ReplyPart& part, HttpResponse& response) override {
    LANEWAY_ASSIGN_OR_RETURN(const std::string text, Absorb(part));
    if (stream_) {
      AppendChunks(part, text, response.body);
      return absl::OkStatus();
    }
    if (text_.append(text).size() > max_text_) {
      return absl::ResourceExhaustedError(Cat("the answer is over max_message, ",
                                              FormatBytes(max_text_), ": ask for it with stream"));
    }
    if (!part.final) return absl::OkStatus();
    JsonWriter json(response.body);
    BeginCompletion(part, json).Object().Key("index").Integer(0).Key("message").Object();
    json.Key("role").Text("assistant").Key("content").Text(text_).EndObject();
    json.Key("finish_reason").Text(finish_reason_).EndObject().EndArray();
    WriteUsage(json).EndObject();
    return absl::OkStatus();
  }

 private:
  bool DecodeField(std::string_view key, JsonValue value, Decoding& decoding) {
    if (key == "messages") {
      DecodeMessages(value, decoding);
      has_messages_ = true;
    } else if (key == "stream") {
      stream_ = AsBool(value, key);
    } else if (key == "stream_options") {
      ForEachField(AsObject(value, key), [&](std::string_view option, JsonValue inner) {
        if (option != "include_usage") RejectField(option, key);
        usage_wanted_ = AsBool(inner, option);
      });
    } else if (key == "max_completion_tokens") {
      decoding.AddField("max_tokens", value);
    } else if (key == "n" || key == "top_logprobs") {
      // No model could honour these, since the reply has one choice and nothing but its text.
      const std::int64_t only = key == "n" ? 1 : 0;
      if (AsInteger(value, key) != only) Reject(Cat(key, " is supported only as ", only));
    } else if (key == "logprobs" || key == "store") {
      if (AsBool(value, key)) Reject(Cat(key, " is supported only as false"));
    } else {
      return false;
    }
    return true;
  }

  // Notes what the part says of the whole answer, and returns the text that it completes.
  absl::StatusOr<std::string> Absorb(const ReplyPart& part) {
    if (const auto count = TokenCount(part, kPromptTokens)) prompt_tokens_ = count;
    if (const auto count = TokenCount(part, kCompletionTokens)) completion_tokens_ = count;
    LANEWAY_ASSIGN_OR_RETURN(const std::string reason, TextOf(part, "finish_reason"));
    if (!reason.empty()) finish_reason_ = reason;
    LANEWAY_ASSIGN_OR_RETURN(const std::string bytes, TextOf(part, "text"));
    std::string text = characters_.Add(bytes);
    if (!IsUtf8(text)) {
      return absl::OutOfRangeError(Cat("the model's text is not UTF-8: ", Quote(text)));
    }
    if (part.final) LANEWAY_RETURN_IF_ERROR(WithContext(characters_.End(), "the model"));
    return text;
  }

  void AppendChunks(const ReplyPart& part, const std::string& text, Body& body) {
    if (const bool first = !std::exchange(begun_, true); first || !text.empty()) {
      AppendEvent(body, [&](JsonWriter& json) {
        BeginCompletion(part, json).Object().Key("index").Integer(0).Key("delta").Object();
        if (first) json.Key("role").Text("assistant");
        json.Key("content").Text(text).EndObject().Key("finish_reason").Null();
        json.EndObject().EndArray().EndObject();
      });
    }
    if (!part.final) return;
    AppendEvent(body, [&](JsonWriter& json) {
      BeginCompletion(part, json).Object().Key("index").Integer(0).Key("delta").Object();
      json.EndObject().Key("finish_reason").Text(finish_reason_);
      json.EndObject().EndArray().EndObject();
    });
    if (usage_wanted_) {
      AppendEvent(body, [&](JsonWriter& json) {
        WriteUsage(BeginCompletion(part, json).EndArray()).EndObject();
      });
    }
    body += "data: [DONE]\n\n";
  }

  // Leaves the array of choices open.
  JsonWriter& BeginCompletion(const ReplyPart& part, JsonWriter& json) const {
    json.Object().Key("id").Text(id_);
    json.Key("object").Text(stream_ ? "chat.completion.chunk" : "chat.completion");
    return json.Key("created")
        .Integer(created_)
        .Key("model")
        .Text(part.model)
        .Key("choices")
        .Array();
  }

  JsonWriter& WriteUsage(JsonWriter& json) const {
    if (!prompt_tokens_ || !completion_tokens_) return json;
    json.Key("usage").Object().Key(kPromptTokens).Integer(*prompt_tokens_);
    json.Key(kCompletionTokens).Integer(*completion_tokens_);
    return json.Key("total_tokens").Integer(*prompt_tokens_ + *completion_tokens_).EndObject();
  }

  const std::string id_ = NewCompletionId();
  const std::time_t created_ = std::time(nullptr);
  std::uint64_t max_text_ = 0;
  bool has_messages_ = false;
  bool stream_ = false;
  bool usage_wanted_ = false;
  bool begun_ = false;
  WholeCharacters characters_;
  std::string text_;  // Unless it is streamed.
  std::string finish_reason_ = "stop";
  std::optional<std::int64_t> prompt_tokens_;
  std::optional<std::int64_t> completion_tokens_;
};

}  // namespace

bool ServesChat(const ModelReport& model) {
  return Declares(model.inputs, "prompt", DataType::kBytes) &&
         ShapeMatches(FindTensor(model.inputs, "prompt")->shape, Shape{1}) &&
         Declares(model.outputs, "text", DataType::kBytes);
}

std::unique_ptr<Translator> NewChatTranslator() { return std::make_unique<ChatTranslator>(); }

}  // namespace laneway::http
