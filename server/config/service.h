// How the server meets its clients. A reload changes none of it.
#pragma once

namespace YAML {  // NOLINT(readability-identifier-naming): yaml-cpp's own namespace.
class Emitter;
}

namespace laneway {

struct ServiceConfig {};

namespace config {

class Field;

// Both work on the top level of the file, whose keys load.cc lists.
ServiceConfig ReadService(const Field& root);
void EmitService(YAML::Emitter& out, const ServiceConfig& service);

}  // namespace config
}  // namespace laneway
