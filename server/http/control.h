// The routes that carry no inference. They run on the admin thread, and may throw Rejection.
#pragma once

#include "server/http/environment.h"
#include "server/http/message.h"
#include "server/net/wire_limits.h"

namespace laneway::http {

struct ControlCall {
  Environment& environment;
  std::string name;  // Of the model or the region in the path. Empty if it has none.
  std::string version;
  Payload body;
  std::shared_ptr<Responder> responder;
};

// Each sends one response, now or later, unless it throws.
void ServerLive(const ControlCall& call);
void ServerReady(const ControlCall& call);
void ServerMetadata(const ControlCall& call);
void ModelReady(const ControlCall& call);
void ModelMetadata(const ControlCall& call);
void ModelConfiguration(const ControlCall& call);
void ModelStatistics(const ControlCall& call);
void RepositoryIndex(const ControlCall& call);
void LoadModel(const ControlCall& call);
void UnloadModel(const ControlCall& call);
void RegionStatus(const ControlCall& call);
void RegisterRegion(const ControlCall& call);
void UnregisterRegion(const ControlCall& call);
void UnregisterCudaRegion(const ControlCall& call);
void OpenAiModels(const ControlCall& call);

}  // namespace laneway::http
