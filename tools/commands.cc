#include "tools/commands.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "client/commands/flags.h"
#include "client/commands/remote.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/ipc/gate_page.h"
#include "server/config/config.h"
#include "tools/doctor/examine.h"
#include "tools/doctor/report.h"
#include "tools/run/lane.h"
#include "tools/run/run.h"

namespace laneway {
namespace {

// An MPS server takes 48 clients at least.
constexpr int kMaxCopies = 48;

struct ToolFlags {
  std::string share;
  std::optional<std::string> memory;
  std::optional<std::string> device;
  std::optional<std::string> mps_directory;
  int copies = 1;
  bool compare = false;
  bool json = false;
  LaneRunOptions in_lane;
};

absl::StatusOr<int> ParseGpu(const std::string& text) {
  const absl::StatusOr<DeviceChoice> choice = ParseDeviceChoice(text);
  if (choice.ok() && choice->kind != DeviceKind::kCpu) return choice->index;
  return absl::InvalidArgumentError(
      Cat("--device: expected cuda:N, counting from 0, not ", Quote(text)));
}

absl::StatusOr<Share> ParseShareFlag(const std::string& text) {
  const absl::StatusOr<Share> share = ParseShare(text);
  return share.ok() ? share : WithContext(share.status(), "--share");
}

void AddGpuFlags(CLI::App& command, ToolFlags& flags) {
  command.add_option("--device", flags.device, "The GPU, as cuda:N")->type_name("DEVICE");
  command
      .add_option("--mps-directory", flags.mps_directory,
                  "The pipes of an MPS daemon to join, in place of Laneway's own")
      ->type_name("DIRECTORY");
}

absl::Status RunWith(const ToolFlags& flags, const std::vector<std::string>& program) {
  RunOptions options{.program = program,
                     .copies = flags.copies,
                     .compare = flags.compare,
                     .mps_directory = flags.mps_directory};
  LANEWAY_ASSIGN_OR_RETURN(options.share, ParseShareFlag(flags.share));
  if (flags.memory) {
    const absl::StatusOr<std::uint64_t> bytes = ParseBytes(*flags.memory);
    LANEWAY_RETURN_IF_ERROR(WithContext(bytes.status(), "--memory"));
    options.memory = *bytes;
  }
  if (flags.device) {
    LANEWAY_ASSIGN_OR_RETURN(options.device, ParseGpu(*flags.device));
  }
  return RunUnderMps(options);
}

void AddRun(CLI::App& app, Command& chosen, const std::vector<std::string>& program) {
  const auto flags = std::make_shared<ToolFlags>(ToolFlags{.share = "100%"});
  CLI::App& run =
      *app.add_subcommand("run", "Run any CUDA program as work of a server's lane, or under MPS");
  run.footer("The program comes last: laneway run --lane bulk -- python train.py");
  flags->in_lane = {.program = program, .target = client::kDefaultTarget};
  CLI::Option* lane =
      run.add_option("--lane", flags->in_lane.lane, "Pause it while a more urgent lane has work")
          ->type_name("NAME");
  AddTargetFlag(run, flags->in_lane.target);
  run.add_flag("--whole-operators", flags->in_lane.whole_operators,
               "Cut no operator, so that results stay the same to the last bit");
  run.add_option("--share", flags->share, "The most SMs for each copy, as 30% or 40sm (100%)")
      ->type_name("SHARE");
  run.add_option("--memory", flags->memory, "The most device memory for each copy, such as 4GiB")
      ->type_name("SIZE");
  run.add_option("--copies", flags->copies, "How many to run at once (1)")
      ->check(CLI::Range(1, kMaxCopies).description(""))
      ->type_name("N");
  run.add_flag("--compare", flags->compare, "Run them again without MPS, and give both times");
  AddGpuFlags(run, *flags);
  for (const char* name : {"--target", "--whole-operators"}) run.get_option(name)->needs(lane);
  for (const char* name :
       {"--share", "--memory", "--copies", "--compare", "--device", "--mps-directory"}) {
    lane->excludes(name);
  }
  run.allow_extras();
  run.parse_complete_callback([&run, program] {
    if (run.remaining_size() > 0 && run.remaining().front().starts_with('-')) {
      throw CLI::ExtrasError(run.remaining());
    }
    if (program.empty() || run.remaining_size() > 0) {
      throw CLI::ValidationError(
          "Name the program after --, as in: laneway run --lane bulk -- ./train");
    }
  });
  RunWithTls(run, "--lane", chosen, [flags, lane, program] {
    const absl::Status status =
        lane->count() != 0 ? RunInLane(flags->in_lane) : RunWith(*flags, program);
    return WithExitStatus(status, ExitStatusOf(status).value_or(kRunItselfFailed));
  });
}

void AddDoctor(CLI::App& app, Command& chosen) {
  const auto flags = std::make_shared<ToolFlags>(ToolFlags{.share = "30%"});
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Test which kinds of isolation work on this GPU");
  doctor.add_option("--share", flags->share, "The share to try, as 94% or 124sm (30%)")
      ->type_name("SHARE");
  doctor.add_flag("--json", flags->json, "Print JSON");
  AddGpuFlags(doctor, *flags);
  doctor.callback([&chosen, flags] {
    chosen = [flags]() -> absl::Status {
      DoctorOptions options{.mps_directory = flags->mps_directory};
      LANEWAY_ASSIGN_OR_RETURN(options.share, ParseShareFlag(flags->share));
      LANEWAY_ASSIGN_OR_RETURN(options.device, ParseGpu(flags->device.value_or("cuda")));
      LANEWAY_ASSIGN_OR_RETURN(const Findings found, Examine(options));
      std::cout << (flags->json ? DoctorJson(found) : DoctorText(found));
      return absl::OkStatus();
    };
  });
}

}  // namespace

std::vector<std::string> TakeProgram(int& argc, char** argv) {
  if (argc < 2 || std::string_view(argv[1]) != "run") return {};
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes == end) return {};
  argc = static_cast<int>(dashes - argv);
  return {dashes + 1, end};
}

void AddToolCommands(CLI::App& app, Command& chosen, const std::vector<std::string>& program) {
  AddRun(app, chosen, program);
  AddDoctor(app, chosen);
}

}  // namespace laneway
