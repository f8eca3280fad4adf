// Runs one message as several, each with some of its rows.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "server/pool/message.h"

namespace laneway {

// It owns itself. When every slice has been answered it answers the whole: with the first failure,
// or with the outputs joined. Slices may be answered in any order, on any thread.
class SlicedMessage {
 public:
  // Cuts `whole` into `count` slices of nearly equal rows, with ids from its own on. After a
  // failure, `drop_rest` is called once, to answer the slices that still wait.
  static std::vector<Message*> Cut(Message& whole, std::int64_t count,
                                   std::uint64_t most_output_bytes,
                                   std::function<void()> drop_rest);

 private:
  struct Slice final : Message {
    void Succeed(const Tensors& outputs, const BatchTimes& times) override;
    void Fail(Outcome outcome, const absl::Status& status) override;

    SlicedMessage* owner = nullptr;
    std::int64_t first_row = 0;
  };

  SlicedMessage(Message& whole, std::uint64_t most_output_bytes, std::function<void()> drop_rest)
      : whole_(whole), most_output_bytes_(most_output_bytes), drop_rest_(std::move(drop_rest)) {}

  absl::Status Gather(const Slice& slice, const Tensors& outputs, const BatchTimes& times);
  absl::Status MakeRoom(const Tensors& outputs);
  void CountAnswer();

  Message& whole_;
  const std::uint64_t most_output_bytes_;
  const std::function<void()> drop_rest_;
  std::deque<Slice> slices_;
  std::atomic<std::int64_t> unanswered_ = 0;

  std::mutex mutex_;  // Guards the rest, until the last answer.
  std::optional<std::pair<Outcome, absl::Status>> failure_;
  std::vector<std::unique_ptr<char[]>> memory_;  // NOLINT(*-avoid-c-arrays): it is not zeroed.
  Tensors outputs_;
  BatchTimes times_{.started = TimePoint::max()};
};

}  // namespace laneway
