// The top-level keys and their defaults. Lanes, models and rules have their own files.

#include "core/base/text.h"
#include "core/base/units.h"
#include "server/config/sections.h"

namespace laneway {
namespace config {
namespace {

constexpr std::uint64_t kDefaultRegions = 256;

std::string FormatDeviceChoice(const DeviceChoice& device) {
  if (device.kind == DeviceKind::kCuda) return Cat("cuda:", device.index);
  return device.kind == DeviceKind::kCpu ? "cpu" : "auto";
}

// gRPC holds these times as milliseconds in an int.
Duration ReadConnectionTime(const Field& field) {
  const Duration time = AsDuration().read(field);
  if (time < std::chrono::milliseconds(1) || time > std::chrono::days(24)) {
    field.Fail(Cat(Quote(field.Text()), " is not from 1ms to 24 days"));
  }
  return time;
}

// Keeps a reference to `max_message`, which is read after the table is made.
Keys<ConnectionLimits> ConnectionKeys(const std::uint64_t& max_message) {
  using Limits = ConnectionLimits;
  const Codec<Duration> time{ReadConnectionTime, FormatDuration};
  const auto read_memory = [&](const Field& field, Limits& limits) {
    limits.memory = AsBytes(64 << 20, kTebibyte).read(field);
    // Typed contents may take twice max_message on the wire, and parsing holds three copies.
    if (limits.memory < 8 * max_message) {
      field.Fail(
          Cat("must be at least ", FormatBytes(8 * max_message), ", eight times max_message"));
    }
  };
  const auto print_memory = [&](const Limits& limits) {
    return FormatBytes(limits.MemoryFor(max_message));
  };
  return {
      {"max", kRestart, Member(&Limits::max, AsInteger(1, 50'000))},
      {"calls", kRestart, Member(&Limits::calls, AsInteger(1, 1 << 20))},
      {"metadata", kRestart, Member(&Limits::metadata, AsBytes(1 << 10, 16 << 20))},
      {"memory", kRestart, {read_memory, print_memory}},
      {"stream_messages", kRestart, Member(&Limits::stream_messages, AsInteger(1, 1 << 20))},
      {"stream_bytes", kRestart, Member(&Limits::stream_bytes, AsBytes(1, kTebibyte))},
      {"keepalive", kRestart, Member(&Limits::keepalive, time)},
      {"keepalive_timeout", kRestart, Member(&Limits::keepalive_timeout, time)},
      {"min_ping_interval", kRestart, Member(&Limits::min_ping_interval, time)},
      {"max_idle", kRestart, Member(&Limits::max_idle, time)},
      {"max_age", kRestart, Member(&Limits::max_age, time)},
      {"max_age_grace", kRestart, Member(&Limits::max_age_grace, time)},
  };
}

// The table keeps references to both arguments. `config` is the one being read or printed.
Keys<Config> TopLevelKeys(const Config& config, const BuiltIns& built_ins) {
  using Service = ServiceConfig;
  // `shared_memory` and `max_regions` share one member, in which zero means off.
  const Codec<std::uint64_t> shared_memory{
      [](const Field& field) { return AsSwitch().read(field) ? kDefaultRegions : 0; },
      [](std::uint64_t regions) { return AsSwitch().print(regions != 0); }};
  const Codec<std::uint64_t> max_regions{
      [&](const Field& field) {
        if (config.service.shared_regions == 0) field.Fail("needs `shared_memory: on`");
        return AsInteger(1, 10'000).read(field);
      },
      [](std::uint64_t regions) { return regions == 0 ? Value() : Cat(regions); }};
  const auto device = AsParsed(ParseDeviceChoice, FormatDeviceChoice);
  const auto isolation = AsParsed(ParseIsolationMode, IsolationName);
  const auto address = AsParsed(ParseAddress, &Address::ToString);
  const auto service = [](const Binding<Service>& key) { return Inside(&Config::service, key); };
  const Keys<Config> mps = {
      {"pipe_directory", kRestart, Member(&Config::mps_pipe_directory, AsPath())}};
  const Keys<TlsConfig> tls = {{"cert", kRestart, Member(&TlsConfig::cert, AsPath()), kRequired},
                               {"key", kRestart, Member(&TlsConfig::key, AsPath()), kRequired},
                               {"client_ca", kRestart, Member(&TlsConfig::client_ca, AsPath())}};
  const Binding<Config> repository{[](const Field& field, Config& target) {
                                     target.model_repository = field.Path();
                                     target.lists_models = true;
                                     ReadRepository(field.Path(), target);
                                   },
                                   Member(&Config::model_repository, AsPath()).print};
  const Keys<ConnectionLimits> connections = ConnectionKeys(config.max_message);
  return {
      {"listen", kRestart, Member(&Config::listen, address)},
      {"metrics", kRestart, Member(&Config::metrics, address)},
      {"http", kRestart, Member(&Config::http, address)},
      {"device", kRestart, Member(&Config::device, device)},
      {"isolation", kRestart, Member(&Config::isolation, isolation)},
      {"polling", kRestart, Member(&Config::polling, AsAutoSwitch())},
      {"standby", kRestart, Member(&Config::standby, AsAutoSwitch())},
      {"max_message", kRestart, Member(&Config::max_message, AsBytes(1, 1 << 30))},
      {"warm_memory", kRestart, Member(&Config::warm_memory, AsBytes(0, 512 << 20))},
      {"drain", kRestart, Member(&Config::drain, AsDuration())},
      {"load_limit", kRestart, Member(&Config::load_limit, AsDuration())},
      {"mps", kRestart, Section(mps, kOneLine)},
      {"log", kRestart, service(Member(&Service::log, AsParsed(ParseLogFormat, LogFormatName)))},
      {"model_control", kRestart, service(Member(&Service::model_control, AsSwitch()))},
      {"shared_memory", kRestart, service(Member(&Service::shared_regions, shared_memory))},
      {"max_regions", kRestart, service(Member(&Service::shared_regions, max_regions))},
      {"tls", kRestart, service(Member(&Service::tls, AsMap(tls)))},
      {"connections", kRestart, service(Member(&Service::connections, AsMap(connections)))},
      {"python", kReload, Member(&Config::python, AsProgram())},
      {"lanes", kRestart, LanesSection(built_ins)},
      {"model_repository", kReload, repository},
      {"models", kReload, ModelsSection(built_ins)},
      {"rules", kReload, RulesSection()},
  };
}

void CheckPortsDiffer(const Field& root, const Config& config) {
  const auto check = [&](const char* first, const Address& one, const char* second,
                         const Address& other) {
    if (one.port == 0 || one.ToString() != other.ToString()) return;
    root.Require(root.Find(second) ? second : first)
        .Fail(Cat(first, " and ", second, " are both ", one.ToString(),
                  "; each needs a port of its own"));
  };
  check("listen", config.listen, "metrics", config.metrics);
  if (!config.http) return;
  check("listen", config.listen, "http", *config.http);
  check("metrics", config.metrics, "http", *config.http);
}

// Returns `document` with that key of its top level set to `text`.
Node::Child WithKey(Node::Child document, const std::string& key, const std::string& text) {
  Node root = *document.node;
  if (root.kind == Node::Kind::kNull) root.kind = Node::Kind::kMap;
  std::erase_if(root.children, [&](const Node::Child& child) { return child.key == key; });
  root.children.push_back({key, 1, std::make_shared<Node>(Node{Node::Kind::kScalar, text})});
  document.node = std::make_shared<Node>(std::move(root));
  return document;
}

Config ConfigOf(const Field& root, Config loaded, const BuiltIns& built_ins) {
  ReadKeys(root, TopLevelKeys(loaded, built_ins), loaded);
  CheckPortsDiffer(root, loaded);
  FinishModels(loaded);
  return loaded;
}

}  // namespace

Value ValuesOf(const Config& config) { return PrintKeys(TopLevelKeys(config, {}), config); }

}  // namespace config

Config DefaultConfig(const BuiltIns& built_ins) {
  Config defaults{
      .listen = {"127.0.0.1", 8001}, .metrics = {"127.0.0.1", 8002}, .max_message = 64 << 20};
  for (const char* name : {"fast", "bulk"}) {
    defaults.lanes.push_back({.name = name,
                              .queue = config::DefaultQueue(defaults.lanes.size()),
                              .origin = Cat("lane ", Quote(name))});
  }
  defaults.models = config::DefaultModels(built_ins, defaults.lanes.size());
  return defaults;
}

absl::StatusOr<Config> LoadConfig(const std::filesystem::path& file, const BuiltIns& built_ins) {
  try {
    const config::Node::Child document = config::ReadDocument(file);
    return config::ConfigOf({file, document}, DefaultConfig(built_ins), built_ins);
  } catch (const config::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

absl::StatusOr<Config> LoadRepository(const std::filesystem::path& folder,
                                      const std::optional<std::filesystem::path>& file,
                                      const BuiltIns& built_ins) {
  if (folder.empty()) return absl::InvalidArgumentError("the model repository's name is empty");
  try {
    const config::Node::Child document =
        config::WithKey(file ? config::ReadDocument(*file)
                             : config::Node::Child{.node = std::make_shared<config::Node>()},
                        "model_repository", std::filesystem::absolute(folder));
    Config defaults = DefaultConfig(built_ins);
    defaults.http = {"127.0.0.1", 8000};
    return config::ConfigOf({file ? *file : folder, document}, std::move(defaults), built_ins);
  } catch (const config::Error& error) {
    return absl::InvalidArgumentError(error.what());
  }
}

}  // namespace laneway
