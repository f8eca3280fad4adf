// Says how each batch runs, and learns from how it went. Under `auto` it searches for each kind of
// heavy message's setting; under the other modes it only applies the configuration. Events and the
// time go in, and decisions come out: there is no thread, lock or clock here.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/isolation_plan.h"
#include "core/ipc/channel.h"
#include "core/ipc/messages.h"
#include "server/config/config.h"
#include "server/control/costs.h"
#include "server/control/neighbour_watch.h"
#include "server/control/policy.h"
#include "server/control/setting_search.h"
#include "server/control/target_watch.h"

namespace laneway {

struct BatchDone {
  std::size_t model = 0;
  std::uint64_t bytes = 0;
  std::uint64_t whole_bytes = 0;  // Of its message if it is a slice; else the same.
  TimePoint started;
  TimePoint finished;
  DeviceTimes times;
  Duration graph_alone{};
  TimePoint disturbed_until;            // See Disturbances.
  std::span<const TimePoint> received;  // Of each message that it answered.
  bool failed = false;
};

struct SettingView {
  std::size_t lane = 0;
  std::size_t model = 0;
  Isolation isolation = Isolation::kNone;
  int sms = 0;
  Setting setting;
  Reason why = Reason::kNew;
};

enum class TargetState : std::uint8_t { kUnknown, kMet, kMissed, kUnreachable };
inline constexpr std::array kTargetStateNames = {"", "met", "missed", "unreachable"};

struct LaneView {
  std::optional<Duration> target;
  std::optional<Duration> idle_p99;
  TargetState state = TargetState::kUnknown;
  bool answering = true;  // Judged only for a lane whose target is known.
  int sms = 0;            // Of its latest batch.
  std::uint64_t setting_changes = 0;
};

struct ModelView {
  Duration cost{};       // At its latest size.
  std::size_t lane = 0;  // Its own, or the latest that its cost chose.
};

struct ControllerView {
  Isolation isolation = Isolation::kNone;  // Of the latest batch in a later lane.
  std::vector<LaneView> lanes;
  std::vector<ModelView> models;
  std::vector<SettingView> settings;  // The latest for each lane and model.
};

class Controller {
 public:
  // The report's models are in the configuration's order.
  Controller(Config config, WorkerReport report);
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  // After a reload, which keeps the lanes and each model's number. The `fresh` numbers stand for
  // new models: no message of the model that had one before may be left.
  void Update(Config config, WorkerReport report, std::span<const std::size_t> fresh);
  // Whether other processes are on the GPU.
  void SetNeighbours(bool present) { neighbours_ = present; }
  // The last lane for which a gated process is launching work; 0 if there is none.
  void SetGatedLane(std::size_t lane) { gated_lane_ = lane; }
  // Whether a worker is loading, warming or freeing a model, or starting.
  void SetLoading(bool loading, TimePoint now);

  [[nodiscard]] Costs& costs() { return costs_; }
  [[nodiscard]] const Costs& costs() const { return costs_; }

  // For the message that is next in `lane`. `backlog` says that the lane has others.
  Plan Choose(std::size_t lane, const MessageSize& size, bool backlog, TimePoint now);

  // What Choose would answer now, for every kind of message. Unless `every_kind`, it works that out
  // again only for each lane's latest kind.
  Policy MakePolicy(TimePoint now, bool every_kind);
  // A lane's plan, which it took from a policy, made fit for Begin.
  Plan Adopt(std::size_t lane, const MessageSize& size, Plan plan);

  // A slot is in use from Begin to End. Record comes between them, for a batch that ran.
  void Begin(std::size_t lane, std::uint32_t slot, const Plan& plan, TimePoint now);
  void Record(std::size_t lane, std::uint32_t slot, const BatchDone& batch, TimePoint now);
  void End(std::size_t lane, std::uint32_t slot, TimePoint now);

  // A message failed, expired or was refused. `patience` is the time that its client allowed.
  void RecordFailure(std::size_t lane, Duration patience = Duration::max());
  void RecordDeniedPriority(std::size_t model, std::size_t lane);

  // `silences` has, by lane, the time for which it has had messages and ended no batch.
  [[nodiscard]] ControllerView View(std::span<const Duration> silences = {}) const;
  // The changes of setting and the denied priorities since the last call, as lines for the log.
  std::vector<std::string> TakeLogLines() { return std::exchange(log_lines_, {}); }

 private:
  struct Run {
    Plan plan;
    TimePoint began;
    TimePoint ended;  // TimePoint::max() while it runs.
  };

  struct Latest {
    const SettingSearch* search = nullptr;
    int fixed_slices = 1;  // By slice_rows.
  };

  struct Lane {
    std::optional<TargetWatch> watch;
    NeighbourWatch turns;
    std::vector<Run> runs;   // Each slot's, and the last that ended.
    Duration launch_time{};  // A batch's usual time beyond the device's own.
    double slowdown = 1;     // Of its work by other lanes, pauses aside.
    std::map<MessageKind, SettingSearch> searches;
    std::map<std::size_t, Latest> latest;  // By model.
    Plan latest_plan;
    std::uint64_t past_changes = 0;  // Of the searches of models that are gone.
  };

  void Forget(std::size_t model);
  [[nodiscard]] Prepared PreparedFor(std::size_t lane, const MessageSize& size) const;
  [[nodiscard]] Demand DemandOn(std::size_t lane, TimePoint now) const;
  [[nodiscard]] float LeastOpen(std::size_t lane) const;
  [[nodiscard]] Duration PieceFor(std::size_t lane, TimePoint now) const;
  [[nodiscard]] BatchSetting GatedSetting(std::size_t lane, TimePoint now) const;
  [[nodiscard]] const Run* RunBeside(std::size_t lane, const BatchDone& batch) const;
  void AttributeDelay(std::size_t lane, const BatchDone& batch, Duration alone, TimePoint now);
  [[nodiscard]] SettingView Describe(std::size_t lane, std::size_t model,
                                     const Latest& latest) const;
  [[nodiscard]] Isolation ModeWith(const Setting& setting) const;
  [[nodiscard]] TargetState StateOf(std::size_t lane) const;

  Config config_;
  WorkerReport report_;
  bool automatic_;
  IsolationPlan granted_;  // What the worker has prepared.
  Costs costs_;
  std::vector<Lane> lanes_;
  Isolation latest_mode_;
  bool neighbours_ = false;
  std::size_t gated_lane_ = 0;
  std::vector<std::string> log_lines_;
  std::shared_ptr<const Policy::NextSettings> next_settings_ =
      std::make_shared<Policy::NextSettings>();
};

}  // namespace laneway
