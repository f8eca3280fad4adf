#include "server/app/commands.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <optional>

#include "core/base/status.h"
#include "core/base/text.h"
#include "server/app/serve.h"
#include "server/config/config.h"
#include "server/config/model_files.h"
#include "server/models/builtin_models.h"
#include "server/net/tls.h"

namespace laneway {
namespace {

struct ServeFlags {
  std::vector<std::string> model_files;
  std::optional<std::string> config;
  std::optional<std::string> repository;
  std::optional<std::string> listen;
  std::optional<std::string> http;
  std::optional<std::string> metrics;
  std::optional<std::string> device;
  std::optional<std::string> isolation;
  std::optional<std::string> log;
  std::vector<std::string> slices;
  std::vector<std::string> shares;
  std::vector<std::string> targets;
  bool exit_with_stdin = false;
};

template <typename T>
absl::Status Override(auto& setting, const char* flag, const std::optional<std::string>& text,
                      absl::StatusOr<T> (*parse)(std::string_view)) {
  if (!text) return absl::OkStatus();
  const absl::StatusOr<T> value = parse(*text);
  if (value.ok()) setting = *value;
  return WithContext(value.status(), flag);
}

absl::StatusOr<Config> ConfigBeforeFlags(const ServeFlags& flags) {
  if (!flags.model_files.empty()) return LoadModelFiles(flags.model_files);
  if (flags.config && !HandlerOf(*flags.config).empty()) {
    return absl::InvalidArgumentError(Cat("--config: ", Quote(*flags.config),
                                          " is a model, not a configuration; leave out --config"));
  }
  if (flags.repository) return LoadRepository(*flags.repository, flags.config, BuiltInModels());
  return flags.config ? LoadConfig(*flags.config, BuiltInModels()) : DefaultConfig(BuiltInModels());
}

absl::StatusOr<Config> ConfigFrom(const ServeFlags& flags) {
  LANEWAY_ASSIGN_OR_RETURN(Config config, ConfigBeforeFlags(flags));
  LANEWAY_RETURN_IF_ERROR(Override(config.listen, "--listen", flags.listen, ParseAddress));
  LANEWAY_RETURN_IF_ERROR(Override(config.http, "--http", flags.http, ParseAddress));
  LANEWAY_RETURN_IF_ERROR(Override(config.metrics, "--metrics", flags.metrics, ParseAddress));
  LANEWAY_RETURN_IF_ERROR(Override(config.device, "--device", flags.device, ParseDeviceChoice));
  LANEWAY_RETURN_IF_ERROR(
      Override(config.isolation, "--isolation", flags.isolation, ParseIsolationMode));
  LANEWAY_RETURN_IF_ERROR(Override(config.service.log, "--log", flags.log, ParseLogFormat));
  for (const auto& [flag, texts, apply] :
       {std::tuple("--slice", &flags.slices, &OverrideSlice),
        std::tuple("--share", &flags.shares, &OverrideShare),
        std::tuple("--p99-target", &flags.targets, &OverrideTarget)}) {
    for (const std::string& text : *texts) {
      LANEWAY_RETURN_IF_ERROR(WithContext(apply(config, text), flag));
    }
  }
  return config;
}

void AddServe(CLI::App& app, Command& chosen) {
  const auto flags = std::make_shared<ServeFlags>();
  CLI::App& serve = *app.add_subcommand("serve", "Serve models; flags override the configuration");
  CLI::Option* const files =
      serve
          .add_option("FILE", flags->model_files,
                      "Models that declare their tensors: .onnx, .pt2 or .py")
          ->type_name("");
  serve.add_option("--config", flags->config, "Configuration; with no file, the built-in models")
      ->type_name("FILE")
      ->excludes(files);
  serve
      .add_option("--model-repository", flags->repository,
                  "Triton's folder of models; it opens HTTP on 127.0.0.1:8000")
      ->type_name("DIR")
      ->excludes(files);
  serve.add_option("--listen", flags->listen, "gRPC address (127.0.0.1:8001); port 0 picks one")
      ->type_name("HOST:PORT");
  serve.add_option("--http", flags->http, "HTTP address, such as 127.0.0.1:8000; closed if unset")
      ->type_name("HOST:PORT");
  serve.add_option("--device", flags->device, "auto, cpu, cuda or cuda:N")->type_name("DEVICE");
  serve.add_flag("--exit-with-stdin", flags->exit_with_stdin, "Stop when standard input ends");
  serve.add_option("--metrics", flags->metrics, "Prometheus address (127.0.0.1:8002)")
      ->type_name("HOST:PORT");
  serve
      .add_option("--isolation", flags->isolation,
                  "auto, none, streams, priority, clamp, fence, gate, clamp+gate, fence+gate, mps "
                  "or timeslice")
      ->type_name("MODE");
  serve.add_option("--log", flags->log, "text or json")->type_name("FORMAT");
  // Each of these takes one value at a time, or it would take the files that follow it too.
  serve.add_option("--p99-target", flags->targets, "A lane's p99_target, such as fast=1ms")
      ->type_name("LANE=TARGET")
      ->allow_extra_args(false);
  serve.add_option("--share", flags->shares, "A lane's gpu_share, such as bulk=88%")
      ->type_name("LANE=SHARE")
      ->allow_extra_args(false);
  serve.add_option("--slice", flags->slices, "A model's slice_rows; 0 runs its messages whole")
      ->type_name("MODEL=ROWS")
      ->allow_extra_args(false);
  serve.callback([&chosen, flags] {
    chosen = [flags] {
      return Serve([flags] { return ConfigFrom(*flags); }, flags->exit_with_stdin);
    };
  });
}

absl::Status Check(ServeFlags flags) {
  if (flags.model_files.size() == 1 && HandlerOf(flags.model_files.front()).empty()) {
    std::error_code error;
    const bool folder = std::filesystem::is_directory(flags.model_files.front(), error);
    (folder && !flags.repository ? flags.repository : flags.config) = flags.model_files.front();
    flags.model_files.clear();
  } else if (flags.model_files.empty() != flags.repository.has_value()) {
    return absl::InvalidArgumentError("name a configuration, a model repository, or models' files");
  }
  LANEWAY_ASSIGN_OR_RETURN(const Config config, ConfigBeforeFlags(flags));
  for (const std::string& warning : config.warnings) std::cerr << "warning: " << warning << '\n';
  for (const std::string& warning : IgnoredByMode(config))
    std::cerr << "warning: " << warning << '\n';
  // No error, since the keys may be only where the file is deployed.
  if (config.service.tls) {
    const absl::Status usable = ReadTlsFiles(*config.service.tls).status();
    if (!usable.ok()) std::cerr << "warning: " << usable.message() << '\n';
  }
  std::cout << FormatConfig(config);
  std::string refused;
  for (const ModelConfig& model : config.models) {
    if (!model.refusal.empty()) refused += (refused.empty() ? "" : ", ") + model.spec.name;
  }
  if (refused.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("these models would not be served: " + refused);
}

void AddCheck(CLI::App& app, Command& chosen) {
  const auto flags = std::make_shared<ServeFlags>();
  CLI::App& check =
      *app.add_subcommand("check", "Validate a configuration, and print it with its defaults");
  check.add_option("FILE", flags->model_files,
                   "One configuration, a model repository, or models' files as for serve");
  check.add_option("--model-repository", flags->repository, "As for serve, beside a configuration")
      ->type_name("DIR");
  check.require_option();
  check.callback([&chosen, flags] { chosen = [flags] { return Check(*flags); }; });
}

}  // namespace

void AddServerCommands(CLI::App& app, Command& chosen) {
  AddServe(app, chosen);
  AddCheck(app, chosen);
}

}  // namespace laneway
