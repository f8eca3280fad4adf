#include "server/config/service.h"

namespace laneway::config {

ServiceConfig ReadService(const Field& /*root*/) { return {}; }

void EmitService(YAML::Emitter& /*out*/, const ServiceConfig& /*service*/) {}

}  // namespace laneway::config
