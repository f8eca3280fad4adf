#include "server/http/message_json.h"

#include <stdexcept>

#include "proto/inference.pb.h"

namespace laneway::http {
namespace {

using google::protobuf::FieldDescriptor;

// One element of a repeated field, or with no `index` the value of a singular one.
void WriteValue(const google::protobuf::Message& message, const FieldDescriptor* field,
                std::optional<int> index, JsonWriter& json) {
  const google::protobuf::Reflection& get = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      json.Integer(index ? get.GetRepeatedInt32(message, field, *index)
                         : get.GetInt32(message, field));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      json.Integer(index ? get.GetRepeatedInt64(message, field, *index)
                         : get.GetInt64(message, field));
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      json.Text(index ? get.GetRepeatedString(message, field, *index)
                      : get.GetString(message, field));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      WriteMessage(
          index ? get.GetRepeatedMessage(message, field, *index) : get.GetMessage(message, field),
          json);
      break;
    // The messages that describe a server repeat none of these, and have no floats.
    case FieldDescriptor::CPPTYPE_UINT32:
      json.Integer(get.GetUInt32(message, field));
      break;
    case FieldDescriptor::CPPTYPE_UINT64:
      json.Integer(get.GetUInt64(message, field));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      json.Bool(get.GetBool(message, field));
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      json.Text(std::string(get.GetEnum(message, field)->name()));
      break;
    default:
      throw std::logic_error("no JSON for " + std::string(field->full_name()));
  }
}

void WriteMapEntry(const google::protobuf::Message& entry, JsonWriter& json) {
  const FieldDescriptor* key = entry.GetDescriptor()->field(0);
  const google::protobuf::Reflection& get = *entry.GetReflection();
  json.Key(key->cpp_type() == FieldDescriptor::CPPTYPE_STRING
               ? get.GetString(entry, key)
               : std::to_string(get.GetUInt64(entry, key)));
  WriteValue(entry, entry.GetDescriptor()->field(1), std::nullopt, json);
}

}  // namespace

void WriteMessage(const google::protobuf::Message& message, JsonWriter& json) {
  const google::protobuf::Descriptor* type = message.GetDescriptor();
  const google::protobuf::Reflection& get = *message.GetReflection();
  json.Object();
  for (int number = 0; number < type->field_count(); ++number) {
    const FieldDescriptor* field = type->field(number);
    if (field->has_presence() && !get.HasField(message, field)) continue;
    json.Key(std::string(field->name()));
    if (field->is_map()) {
      json.Object();
      for (int i = 0; i < get.FieldSize(message, field); ++i) {
        WriteMapEntry(get.GetRepeatedMessage(message, field, i), json);
      }
      json.EndObject();
    } else if (field->is_repeated()) {
      json.Array();
      for (int i = 0; i < get.FieldSize(message, field); ++i) WriteValue(message, field, i, json);
      json.EndArray();
    } else {
      WriteValue(message, field, std::nullopt, json);
    }
  }
  // Laneway has no cache. A client of gRPC reads these as zeros, and perf_analyzer needs them here.
  if (type == inference::InferStatistics::descriptor()) {
    WriteMessage(inference::StatisticDuration(), json.Key("cache_hit"));
    WriteMessage(inference::StatisticDuration(), json.Key("cache_miss"));
  }
  json.EndObject();
}

}  // namespace laneway::http
