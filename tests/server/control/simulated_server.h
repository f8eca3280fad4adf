// Clients, and a server that drives the real Controller as the lanes do, on a simulated GPU.
// The same seed gives the same run, with any standard library.
#pragma once

#include <deque>
#include <random>
#include <vector>

#include "server/control/controller.h"
#include "server/control/lane_activity.h"
#include "tests/server/control/simulated_gpu.h"

namespace laneway::simulated {

struct Served {
  Load load;
  std::size_t lane = 0;
};

struct Scenario {
  std::vector<Served> models;
  Isolation isolation = Isolation::kAuto;
  std::optional<LatencyTarget> target;  // The first lane's.
  std::optional<int> share;             // Later lanes' gpu_share, in SMs.
  std::optional<double> min_progress;
  int slices = 0;            // Fixes slice_rows.
  double work_noise = 0.01;  // The most that a batch's time differs from the usual.
  double stalls = 0;         // The share of batches that the host holds up for about 300 µs.
  // How much faster heavy work runs at first, until the card is at its power limit.
  double boost = 0;
  Duration boost_lasts = 300ms;
  double sag = 0;  // How much slower it runs when that limit overshoots, most of a second later.
  Duration queue_timeout = 1h;  // The first lane's.
  std::uint64_t seed = 1;
};

// What one model's messages did during one Run.
struct Period {
  [[nodiscard]] double Micros(double quantile) const;
  [[nodiscard]] double p99() const { return Micros(0.99); }

  std::vector<Duration> latencies;
  double kept = 0;  // Of its solo throughput.
};

class Server {
 public:
  explicit Server(Scenario scenario);

  // Poisson arrivals, at the load's usual rate unless another is given.
  void Offer(std::size_t model, std::optional<double> rate = {});
  // Like Offer, but the wait for each message begins with the answer to the one before.
  void OfferOneAtATime(std::size_t model);
  // Keeps three messages outstanding.
  void Saturate(std::size_t model);
  void SendOne(std::size_t model);
  void Stop(std::size_t model);
  // For the batches that have yet to be launched.
  void Change(std::size_t model, const Load& load);
  void SetNeighbour(bool present) {
    gpu_.SetNeighbour(present);
    controller_.SetNeighbours(present);
  }
  // The worker launches nothing for `time`. With `in_launch`, the time seems to pass between a
  // batch's start and its first kernel, as when something synchronises the device.
  void Stall(Duration time, bool in_launch = false);
  // From now on the worker reports each stall, as it does those of its own making.
  void ReportStalls() { reports_stalls_ = true; }
  void SetLoading(bool loading) { controller_.SetLoading(loading, gpu_.now()); }
  // Like Change, but the controller learns that it is a new model, with a new warm-up.
  void Reload(std::size_t model, const Load& load);

  // By model.
  std::vector<Period> Run(Duration time);

  [[nodiscard]] ControllerView View() const;
  [[nodiscard]] SettingView SettingOf(std::size_t model) const;
  std::vector<std::string> TakeLogLines() { return controller_.TakeLogLines(); }
  // Of any batch of a later lane, so far.
  [[nodiscard]] int most_sms() const { return most_sms_; }

 private:
  struct Client {
    const Load* load = nullptr;
    double rate = 0;
    bool saturates = false;
    bool one_at_a_time = false;
    TimePoint next = TimePoint::max();
    TimePoint saturated_since;
    Duration work{};  // Since `counted_from`, and until `counted_to`.
    TimePoint counted_from;
    TimePoint counted_to;
  };

  // A message or a slice, from its arrival to its answer.
  struct Batch {
    std::size_t model = 0;
    TimePoint received;
    std::optional<Plan> plan;
    int slices = 1;
    bool last = true;
    std::uint32_t slot = 0;
    enum class Stage : std::uint8_t { kFilling, kOnDevice, kEmptying } stage = Stage::kFilling;
    TimePoint due;  // The end of a stage on the host.
    BatchDone done;
  };

  struct Lane {
    std::deque<Batch> waiting;
    std::deque<Batch> in_slots;
    int messages = 0;
    std::uint32_t next_slot = 0;
    TimePoint last_finish;
    LaneActivity activity;
  };

  double Uniform();
  Duration Exponential(Duration mean);
  Duration HostTime(std::size_t model);
  Plan PlanMessage(std::size_t lane, const MessageSize& size);
  [[nodiscard]] bool Apart() const;
  void Expire();
  void Dispatch(std::size_t lane);
  void Launch(std::size_t lane, Batch& batch);
  void Finish(const Finished& finished);
  void Answer(std::size_t lane);
  // Does all that is due on the host, and returns when more will be.
  TimePoint RunHost();

  Scenario scenario_;
  Config config_;
  WorkerReport report_;
  Controller controller_;
  Policy policy_ = controller_.MakePolicy({}, /*every_kind=*/true);
  TimePoint next_policy_;
  Gpu gpu_;
  std::mt19937_64 random_;
  std::deque<Load> changed_loads_;
  std::vector<Client> clients_;
  std::deque<Lane> lanes_;
  std::vector<Period> periods_;
  TimePoint stalled_until_;
  bool stalled_in_launch_ = false;
  bool reports_stalls_ = false;
  int most_sms_ = 0;
};

}  // namespace laneway::simulated
