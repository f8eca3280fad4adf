#include "server/config/pbtxt.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <fstream>
#include <nlohmann/json.hpp>

#include "core/base/status.h"

namespace laneway::config {
namespace {

using google::protobuf::FieldDescriptor;

// Without its byte-order mark, and with line ends of LF.
std::string ReadPlainText(const std::filesystem::path& folder, const std::string& name) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(folder / name, error);
  if (error) throw Error(OneLine(name), "cannot read: " + error.message());
  constexpr std::uintmax_t kMaxTextBytes = 64 << 20;
  if (size > kMaxTextBytes) throw Error(OneLine(name), "is over the limit of 64MiB");
  std::string bytes(size, '\0');
  if (!std::ifstream(folder / name, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    throw Error(OneLine(name), Cat(SystemError("cannot read").message()));
  }
  if (bytes.find('\0') != std::string::npos) {
    throw Error(OneLine(name), "has a NUL byte, as UTF-16 does; save it as UTF-8");
  }
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  if (bytes.starts_with(kMark)) bytes.erase(0, kMark.size());
  return absl::StrReplaceAll(bytes, {{"\r\n", "\n"}, {"\r", "\n"}});
}

struct FirstParseError final : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int /*column*/, absl::string_view text) override {
#else
  void AddError(int line, int /*column*/, const std::string& text) override {
#endif
    if (!cause.empty()) return;
    where = Cat(kPbtxtName, ':', line + 1);
    cause = OneLine(absl::StrReplaceAll(text, {{"laneway.pbtxt.", ""}}));
  }

  std::string where = kPbtxtName;
  std::string cause;
};

nlohmann::json MessageAsJson(const google::protobuf::Message& message);

// One element of a repeated field, or with an `index` of -1 the value of a singular one.
nlohmann::json ValueAsJson(const google::protobuf::Message& message, const FieldDescriptor* field,
                           int index) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  const auto read = [&](auto singular, auto repeated) -> decltype(auto) {
    return index < 0 ? (get.*singular)(message, field) : (get.*repeated)(message, field, index);
  };
  using google::protobuf::Reflection;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return read(&Reflection::GetInt32, &Reflection::GetRepeatedInt32);
    case FieldDescriptor::CPPTYPE_INT64:
      return read(&Reflection::GetInt64, &Reflection::GetRepeatedInt64);
    case FieldDescriptor::CPPTYPE_UINT32:
      return read(&Reflection::GetUInt32, &Reflection::GetRepeatedUInt32);
    case FieldDescriptor::CPPTYPE_UINT64:
      return read(&Reflection::GetUInt64, &Reflection::GetRepeatedUInt64);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return read(&Reflection::GetDouble, &Reflection::GetRepeatedDouble);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return read(&Reflection::GetFloat, &Reflection::GetRepeatedFloat);
    case FieldDescriptor::CPPTYPE_BOOL:
      return read(&Reflection::GetBool, &Reflection::GetRepeatedBool);
    case FieldDescriptor::CPPTYPE_ENUM:
      return std::string(read(&Reflection::GetEnum, &Reflection::GetRepeatedEnum)->name());
    case FieldDescriptor::CPPTYPE_STRING:
      return read(&Reflection::GetString, &Reflection::GetRepeatedString);
    default:
      return MessageAsJson(index < 0 ? get.GetMessage(message, field)
                                     : get.GetRepeatedMessage(message, field, index));
  }
}

// Protobuf's own printer would quote every 64-bit number, and so every size.
nlohmann::json MessageAsJson(const google::protobuf::Message& message) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  nlohmann::json object = nlohmann::json::object();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const FieldDescriptor* field = message.GetDescriptor()->field(number);
    if (field->has_presence() && !get.HasField(message, field)) continue;
    nlohmann::json& value = object[std::string(field->name())];
    if (!field->is_repeated()) {
      value = ValueAsJson(message, field, -1);
      continue;
    }
    value = field->is_map() ? nlohmann::json::object() : nlohmann::json::array();
    for (int i = 0; i < get.FieldSize(message, field); ++i) {
      const nlohmann::json item = ValueAsJson(message, field, i);
      if (!field->is_map()) {
        value.push_back(item);
        continue;
      }
      const nlohmann::json key = item.value("key", nlohmann::json(""));
      value[key.is_string() ? key.get<std::string>() : key.dump()] =
          item.value("value", nlohmann::json());
    }
  }
  return object;
}

}  // namespace

pbtxt::Model ReadPbtxt(const std::filesystem::path& folder) {
  pbtxt::Model file;
  // A link that leads nowhere is a mistake, and not the absence of a configuration.
  if (std::error_code error; !exists(std::filesystem::symlink_status(folder / kPbtxtName, error))) {
    return file;
  }
  FirstParseError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  constexpr int kMaxNesting = 32;
  parser.SetRecursionLimit(kMaxNesting);
  if (!parser.ParseFromString(ReadPlainText(folder, kPbtxtName), &file)) {
    throw Error(error.where, error.cause);
  }
  return file;
}

std::string PbtxtAsJson(const pbtxt::Model& file) {
  return MessageAsJson(file).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<std::string> ReadLabels(const std::filesystem::path& folder, const std::string& name) {
  return absl::StrSplit(ReadPlainText(folder, name), '\n');
}

}  // namespace laneway::config
