#include "server/http/control.h"

#include <set>

#include "core/base/text.h"
#include "server/http/errors.h"
#include "server/http/json_reader.h"
#include "server/http/message_json.h"
#include "server/http/translator.h"
#include "server/protocol/describe.h"
#include "server/protocol/repository.h"

namespace laneway::http {
namespace {

template <typename Asked>
auto Ask(const ControlCall& call) {
  Asked asked;
  if constexpr (requires { asked.name(); }) asked.set_name(call.name);
  if constexpr (requires { asked.version(); }) asked.set_version(call.version);
  return Require(Describe(call.environment.server, asked));
}

void SendJson(const ControlCall& call, absl::FunctionRef<void(JsonWriter&)> write) {
  HttpResponse response;
  JsonWriter json(response.body);
  write(json);
  call.responder->Send(std::move(response));
}

void SendMessage(const ControlCall& call, const google::protobuf::Message& message) {
  SendJson(call, [&](JsonWriter& json) { WriteMessage(message, json); });
}

HttpResponse Conclusion(const absl::Status& status) {
  return status.ok() ? HttpResponse{.body = "{}"} : ErrorResponse(ErrorStyle::kInference, status);
}

// The status tells a probe, and the body tells KServe's client.
void SendReadiness(const ControlCall& call, bool ready) {
  HttpResponse response{.status = ready ? 200 : 503};
  if (!ready) response.headers.emplace_back("Retry-After", "1");
  JsonWriter json(response.body);
  json.Object();
  if (!call.name.empty()) json.Key("name").Text(call.name);
  json.Key("ready").Bool(ready).EndObject();
  call.responder->Send(std::move(response));
}

// An empty body has no fields. `take` returns false for a field that it does not know.
void ReadFields(const ControlCall& call,
                absl::FunctionRef<bool(std::string_view, JsonValue)> take) {
  const absl::Cord text(Require(ControlBytes(call.body)));
  if (text.empty()) return;
  Require(ReadJson(text, [&](JsonObject body) {
    ForEachField(body, [&](std::string_view key, JsonValue value) {
      if (!take(key, value)) RejectField(key, "the request");
    });
  }));
}

template <typename Asked>
void ChangeModel(const ControlCall& call) {
  Asked asked;
  asked.set_model_name(call.name);
  Parameters parameters;
  ReadFields(call, [&](std::string_view key, JsonValue value) {
    if (key == "parameters") ReadParameters(value, parameters);
    return key == "parameters";
  });
  // Only their names matter, since none that would change a load is supported.
  for (const auto& parameter : parameters) (*asked.mutable_parameters())[parameter.first];
  ModelControlRequest change = Require(ModelControlFor(call.environment.server, asked));
  // A load may outlast its connection, and the front end too.
  change.done = [waiting = std::weak_ptr(call.responder)](const absl::Status& end) {
    if (const std::shared_ptr<Responder> open = waiting.lock()) open->Send(Conclusion(end));
  };
  call.environment.requests.Post(std::move(change));
}

// The names of the models that are ready for one of OpenAI's routes.
std::set<std::string> OpenAiNames(const Catalog& catalog) {
  std::set<std::string> names;
  for (const ModelConfig& model : catalog.config.models) {
    const absl::StatusOr<std::size_t> served = FindModel(catalog, model.spec.name, "");
    if (!served.ok() || !CheckInService(catalog, *served).ok()) continue;
    const ModelReport& report = catalog.report.models[*served];
    if (ServesEmbeddings(report) || ServesChat(report)) names.insert(model.spec.name);
  }
  return names;
}

}  // namespace

void ServerLive(const ControlCall& call) {
  SendMessage(call, Ask<inference::ServerLiveRequest>(call));
}

void ServerReady(const ControlCall& call) {
  SendReadiness(call, Ask<inference::ServerReadyRequest>(call).ready());
}

void ServerMetadata(const ControlCall& call) {
  inference::ServerMetadataResponse metadata = Ask<inference::ServerMetadataRequest>(call);
  metadata.add_extensions("binary_tensor_data");
  metadata.add_extensions("generate");
  SendMessage(call, metadata);
}

void ModelReady(const ControlCall& call) {
  SendReadiness(call, Ask<inference::ModelReadyRequest>(call).ready());
}

void ModelMetadata(const ControlCall& call) {
  SendMessage(call, Ask<inference::ModelMetadataRequest>(call));
}

void ModelConfiguration(const ControlCall& call) {
  SendMessage(call, Ask<inference::ModelConfigRequest>(call).config());
}

void ModelStatistics(const ControlCall& call) {
  SendMessage(call, Ask<inference::ModelStatisticsRequest>(call));
}

void RepositoryIndex(const ControlCall& call) {
  inference::RepositoryIndexRequest asked;
  ReadFields(call, [&](std::string_view key, JsonValue value) {
    if (key == "ready") asked.set_ready(AsBool(value, key));
    return key == "ready";
  });
  const inference::RepositoryIndexResponse index =
      Require(Describe(call.environment.server, asked));
  SendJson(call, [&](JsonWriter& json) {
    json.Array();
    for (const auto& model : index.models()) WriteMessage(model, json);
    json.EndArray();
  });
}

void LoadModel(const ControlCall& call) {
  ChangeModel<inference::RepositoryModelLoadRequest>(call);
}

void UnloadModel(const ControlCall& call) {
  ChangeModel<inference::RepositoryModelUnloadRequest>(call);
}

void RegionStatus(const ControlCall& call) {
  const auto status = Ask<inference::SystemSharedMemoryStatusRequest>(call);
  SendJson(call, [&](JsonWriter& json) {
    json.Array();
    for (const auto& entry : status.regions()) WriteMessage(entry.second, json);
    json.EndArray();
  });
}

void RegisterRegion(const ControlCall& call) {
  std::optional<std::string> key;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> bytes;
  ReadFields(call, [&](std::string_view field, JsonValue value) {
    if (field == "key") {
      key = AsString(value, field);
      return true;
    }
    if (field != "offset" && field != "byte_size") return false;
    const std::int64_t number = AsInteger(value, field);
    if (number < 0) Reject(Cat(field, " is negative"));
    (field == "offset" ? offset : bytes.emplace()) = number;
    return true;
  });
  if (!key || !bytes) Reject("the request needs a key and a byte_size");
  call.responder->Send(
      Conclusion(call.environment.service.regions().Register(call.name, *key, offset, *bytes)));
}

void UnregisterRegion(const ControlCall& call) {
  call.environment.service.regions().Unregister(call.name);
  call.responder->Send(Conclusion(absl::OkStatus()));
}

// There are none, but clients of system shared memory begin by removing both kinds.
void UnregisterCudaRegion(const ControlCall& call) {
  call.responder->Send(Conclusion(absl::OkStatus()));
}

void OpenAiModels(const ControlCall& call) {
  const ServerView& server = call.environment.server;
  const std::set<std::string> names = OpenAiNames(*server.catalog());
  if (!call.name.empty() && !names.contains(call.name)) {
    Require(absl::NotFoundError(
        Cat("no model named ", Quote(call.name), " is ready for chat or embeddings")));
  }
  const auto started = std::chrono::system_clock::now() - (Clock::now() - server.started);
  const auto write = [&](const std::string& name, JsonWriter& json) {
    json.Object().Key("id").Text(name).Key("object").Text("model");
    json.Key("created").Integer(started.time_since_epoch() / std::chrono::seconds(1));
    json.Key("owned_by").Text("laneway").EndObject();
  };
  SendJson(call, [&](JsonWriter& json) {
    if (!call.name.empty()) {
      write(call.name, json);
      return;
    }
    json.Object().Key("object").Text("list").Key("data").Array();
    for (const std::string& name : names) write(name, json);
    json.EndArray().EndObject();
  });
}

}  // namespace laneway::http
