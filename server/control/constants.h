// Every constant of the controller.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/base/clock.h"

namespace laneway {

struct ControlConstants {
  // Costs and routing.

  // The largest factor by which another lane is assumed to slow a batch.
  static constexpr int kWorstContention = 8;
  // The most that a model with no lane, or a message that a priority brings, may cost in a first
  // lane with no max_cost. Each later lane takes ten times as much.
  static constexpr Duration kFirstLaneCost = std::chrono::milliseconds(1);
  static constexpr double kWellWithin = 0.8;
  // A size's cost rises once this many of its last fifteen messages were slower.
  static constexpr std::size_t kSlowMessagesToRise = 8;

  // Targets.

  static constexpr std::size_t kWindowMessages = 1024;
  static constexpr std::uint64_t kMessagesPerUpdate = 64;
  static constexpr std::uint64_t kMessagesForTheTail = 256;
  // Under load the idle p99 comes out up to a tenth high, and this leaves room for that.
  static constexpr double kDefaultAllowance = 0.4;
  static constexpr Duration kMinDefaultAllowance = std::chrono::microseconds(50);
  // Below this, the device's own jitter would fail every setting.
  static constexpr Duration kMinAllowance = std::chrono::microseconds(5);
  static constexpr Duration kMinSilence = std::chrono::milliseconds(50);
  static constexpr Duration kGuessedHostTime = std::chrono::microseconds(50);
  // A lane has stopped answering if this many messages in a row have failed, or if it has had
  // messages and ended no batch for this long, and for twice its target.
  static constexpr std::uint64_t kFailuresInARow = 3;
  static constexpr Duration kMinUnanswered = std::chrono::milliseconds(250);

  // Stalls.

  // Longer than the turn of another thread on a core, or of another process on the GPU.
  static constexpr Duration kLongStall = std::chrono::milliseconds(10);
  // If more batches in a row seem to stall, that is the lane's new speed.
  static constexpr int kMaxStallsInARow = 8;
  // The same, for batches that their worker reports as disturbed.
  static constexpr int kMaxDisturbedInARow = 1024;
  // A lane that is 80% busy takes four times a stall's length to clear its backlog.
  static constexpr int kBacklogOverStall = 4;

  // The speed of settings.

  // The largest factor by which a swing of the GPU's clock changes a batch's time.
  static constexpr double kClockSwing = 1.15;
  static constexpr Duration kMinSample = std::chrono::milliseconds(25);
  static constexpr std::size_t kMinSamples = 5;
  static constexpr double kGuessedSlicingCost = 1.03;  // For each doubling.
  // Of a fence's. It is low enough for a clamp to be measured: on some cards a fence leaves fewer
  // places for a matrix product's clusters of blocks than its count of SMs suggests.
  static constexpr double kGuessedClampCost = 0.97;
  // The ratio of the GPU clock's highest speed to its lowest. A larger change in cost means that
  // the work itself has changed.
  static constexpr double kMaxClockRatio = kClockSwing * kClockSwing;

  // The search for a setting.

  static constexpr int kMaxAutoSlices = 8;
  // With no p99_target, sliced work may take this much longer than it would whole on every SM.
  static constexpr double kDefaultMaxSlowdown = 1.17;
  // Gates leave a little more than min_progress, for the time that they take themselves.
  static constexpr double kProgressMargin = 1.1;
  // A setting fails when its late messages outnumber this share of all messages by four. So a
  // setting that is late 10% of the time fails within some 50 messages, and one that is late 0.3%
  // of the time almost never fails.
  static constexpr double kLateShare = 0.012;
  static constexpr double kExcessLateToFail = 4;
  static constexpr int kMessagesToProve = 300;
  static constexpr int kMessagesForHeadroom = 100;
  static constexpr int kMessagesRemembered = 2000;
  static constexpr Duration kFirstRetry =
      std::chrono::seconds(30);  // Doubles with each failure, up to 16 minutes.
  static constexpr Duration kFirstDwell = std::chrono::milliseconds(400);
  static constexpr Duration kMaxDwell = std::chrono::minutes(1);
  static constexpr double kMinGainToSwitch = 1.025;
  static_assert(kGuessedSlicingCost > kMinGainToSwitch, "or fewer slices would never be measured");
  static_assert(kGuessedClampCost * kMinGainToSwitch < 1, "or a clamp would never be measured");
  // Above kMinGainToSwitch, so more SMs are always worth a switch.
  static constexpr double kMinGainOfSms = 1.03;
  static constexpr double kMinGainToSkipDwell = 1.2;
  // With fewer urgent messages a second, a trial would go unjudged for too long.
  static constexpr double kMinRate = 5;
  // The most urgent messages that a trial may delay before the trial can be ended.
  static constexpr double kMaxMessagesAtRisk = 20;
  static constexpr Duration kMinSlice =
      std::chrono::microseconds(500);  // The host must keep ahead of the slices.

  // Cutting operators.

  // An urgent message waits for what is left of the piece that is running, and not for all of it.
  static constexpr double kPieceOverAllowance = 0.8;
  // A product's shortest piece, one wave of tiles, is about this long.
  static constexpr Duration kShortestPiece = std::chrono::microseconds(100);
  static constexpr Duration kLongestPiece = std::chrono::seconds(1);
  // Lengths come in steps, since each new one brings new shapes to warm up.
  static constexpr double kPieceStep = 1.25;

  // Other processes on the GPU.

  // The driver's time slice is about 2 ms.
  static constexpr Duration kMinTurn = std::chrono::milliseconds(1);
  static constexpr Duration kMaxTurn = std::chrono::milliseconds(10);
  // A detection expires, since the other process may have stopped. It lasts this long because a
  // setting that keeps no SMs free gives no new evidence.
  static constexpr Duration kDetectionLifetime = std::chrono::seconds(10);
  static constexpr double kBatchesRemembered = 128;
  static constexpr double kMinStalledShare = 0.05;

  // The control loop.

  static constexpr Duration kControlPeriod = std::chrono::milliseconds(1);
  // How old the setting of a kind of message that is not running may be.
  static constexpr Duration kFullPolicyPeriod = std::chrono::milliseconds(20);
};

}  // namespace laneway
