// One request's body on its way to the service's terms. All of it throws Rejection.
#pragma once

#include "server/http/tensor_reader.h"
#include "server/http/translator.h"

namespace laneway::http {

struct Decoding {
  // Calls `read` with the body's object.
  void ReadBody(absl::FunctionRef<void(JsonObject)> read) const { Require(ReadJson(json, read)); }
  // The tensors of the model that `request` names, which is in service.
  const ModelReport& Model();
  // Runs `read`, and names the input in what that rejects.
  static void ReadInput(std::string_view name, absl::FunctionRef<void()> read);
  JsonTensor Tensor(JsonValue value, DataType type) const {
    return ReadTensor(value, type, input_bytes, max_message);
  }
  RequestInput& AddInput(const std::string& name, DataType type, Shape shape, absl::Cord data);
  // The field goes to the model's input of that name, or else is a parameter.
  void AddField(std::string_view name, JsonValue value);
  // Gives `parameters` their meaning in `request`.
  void ApplyParameters();

  const CatalogStore& catalogs;
  const std::uint64_t max_message;
  Request& request;
  absl::Cord json;
  absl::Cord binary;  // What follows the JSON, and no input has taken yet.
  bool raw = false;   // Whether the request says that it has no JSON.
  Parameters parameters;
  std::uint64_t input_bytes = 0;
  std::shared_ptr<const Catalog> catalog;  // Which keeps the model's report.
  const ModelReport* model = nullptr;
};

// Null if there is none of that name.
const TensorSpec* FindTensor(std::span<const TensorSpec> specs, std::string_view name);

}  // namespace laneway::http
