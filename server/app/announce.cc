#include "server/app/announce.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <sstream>
#include <thread>

#include "core/base/cores.h"
#include "core/base/text.h"
#include "server/models/builtin_models.h"

namespace laneway {
namespace {

// Words in capitals are for the user to fill in.
std::string TlsFlagsFor(const std::optional<TlsConfig>& tls) {
  if (!tls) return "";
  return tls->client_ca ? " --tls-ca CA --tls-cert CERT --tls-key KEY" : " --tls-ca CA";
}

// A command that will work when pasted, from where the user stands.
std::string CommandToTry(const Catalog& catalog, const Address& address) {
  const std::string relative = std::filesystem::proximate(ExecutablePath());
  const bool below = !relative.starts_with("..") && relative.find('/') != std::string::npos;
  const std::string program = below ? relative : ExecutablePath().native();
  const bool plain = program.find_first_of(" \t\"$&()*;<>?[\\]`{|}") == std::string::npos;
  const auto& models = catalog.config.models;
  const auto score = FindModel(catalog, "score", "");
  const auto served = std::ranges::find(models, "", &ModelConfig::refusal);
  const bool usual = address.ToString() == DefaultConfig(BuiltInModels()).listen.ToString();
  return Cat(plain ? program : Quote(program), " send ",
             models[score.value_or(served - models.begin())].spec.name, " --random",
             usual ? "" : " --target " + address.ToString(),
             TlsFlagsFor(catalog.config.service.tls));
}

// The caller handles signals, so it must not wait for a reader that has stalled.
void PrintWithoutWaiting(std::string text) {
  std::thread([text = std::move(text)] {
    if (write(STDOUT_FILENO, text.data(), text.size()) != std::ssize(text))
      spdlog::error("cannot write the server's addresses to standard output");
  }).detach();
}

}  // namespace

void Announce(const ServerView& server, const Address& grpc, const std::optional<Address>& http,
              const Address& metrics) {
  const std::shared_ptr<const Catalog> catalog = server.catalog();
  const WorkerReport& report = catalog->report;
  for (const std::string& note : report.device.notes) spdlog::info("{}", note);
  for (std::size_t model = 0; model < catalog->entries.size(); ++model) {
    for (const std::string& note : server.control.NotesOn(*catalog, model))
      spdlog::warn("{}", note);
  }
  if (server.config.polling == false && !catalog->config.polling) {
    spdlog::info("polling is off, since it needs {} usable cores and there are {}", kCoresToPoll,
                 UsableCores());
  }
  const bool gpu = report.device.kind == DeviceKind::kCuda;
  std::ostringstream banner;
  banner << "serving on "
         << (gpu ? Cat("the GPU (cuda:", report.device.index, ", ", report.device.name, ')')
                 : "the CPU")
         << " with isolation " << IsolationName(server.config.isolation) << '\n';
  for (std::size_t i = 0; i < report.lanes.size(); ++i) {
    const std::size_t workers = WorkersOf(server.config, i);
    banner << "  lane " << server.config.lanes[i].name << " (" << report.lanes[i].sms << " of "
           << report.device.sms << (gpu ? " SMs" : " cores")
           << (workers > 1 ? Cat(", ", workers, " workers") : "") << "):";
    for (const ModelConfig& model : catalog->config.models) {
      if (model.lane == i && model.refusal.empty())
        banner << ' ' << model.spec.name << (model.placed_by_cost ? " (until measured)" : "");
    }
    banner << '\n';
  }
  if (http) {
    banner << "HTTP on " << (server.config.service.tls ? "https://" : "http://") << http->ToString()
           << '\n';
  }
  banner << "metrics on http://" << metrics.ToString() << "/metrics\n"
         << "listening on " << grpc.ToString() << '\n'
         << "try: " << CommandToTry(*catalog, grpc) << '\n';
  PrintWithoutWaiting(banner.str());
}

}  // namespace laneway
