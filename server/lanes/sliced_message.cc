#include "server/lanes/sliced_message.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/base/units.h"

namespace laneway {

std::vector<Message*> SlicedMessage::Cut(Message& whole, std::int64_t count,
                                         std::uint64_t max_output_bytes,
                                         std::function<void()> drop_rest) {
  auto* owner = new SlicedMessage(whole, max_output_bytes, std::move(drop_rest));
  owner->unanswered_ = count;
  std::vector<Message*> slices;
  const std::int64_t rows = whole.rows();
  for (std::int64_t i = 0, first = 0; i < count; ++i) {
    const std::int64_t own_rows = (rows - first) / (count - i);
    Slice& slice = owner->slices_.emplace_back();
    slice.owner = owner;
    slice.first_row = first;
    slice.catalog = whole.catalog;
    slice.model = whole.model;
    slice.lane = whole.lane;
    slice.routed_by_cost = whole.routed_by_cost;
    slice.slow_to_answer = whole.slow_to_answer;
    slice.inputs = SliceRows(whole.inputs, first, own_rows);
    slice.parameters = whole.parameters;
    slice.id_as_json = whole.id_as_json;
    slice.received = whole.received;
    slice.deadline = whole.deadline;
    slice.id = whole.id + static_cast<MessageId>(i);
    slice.plan = whole.plan;
    slice.whole = &whole;
    slice.head_start = whole.head_start;
    slice.ends_message = whole.ends_message && i + 1 == count;
    slices.push_back(&slice);
    first += own_rows;
  }
  return slices;  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): the last answer deletes it.
}

void SlicedMessage::Slice::Succeed(const Tensors& outputs, const BatchTimes& times) {
  if (const absl::Status status = owner->Gather(*this, outputs, times); !status.ok()) {
    Fail(OutcomeOf(status), status);
  } else {
    owner->CountAnswer();
  }
}

void SlicedMessage::Slice::Fail(Outcome outcome, const absl::Status& status) {
  if (owner->RecordFailure(outcome, status)) {
    for (Slice& slice : owner->slices_) slice.cancelled = true;
    owner->drop_rest_();
  }
  owner->CountAnswer();
}

bool SlicedMessage::RecordFailure(Outcome outcome, const absl::Status& status) {
  const MutexLock lock(mutex_);
  if (failure_) return false;
  failure_.emplace(outcome, status);
  return true;
}

absl::Status SlicedMessage::MakeRoom(const Tensors& outputs) {
  const auto rows = static_cast<std::uint64_t>(whole_.rows());
  std::uint64_t room = max_output_bytes_;
  Tensors joined = outputs;
  memory_.clear();  // Another slice may have failed here, and not yet have said so.
  for (TensorData& output : joined) {
    const std::uint64_t row_bytes =
        output.data.size() / static_cast<std::uint64_t>(output.shape[0]);
    if (row_bytes > room / rows) {
      return absl::ResourceExhaustedError(
          Cat("the outputs would be larger than max_message, ", FormatBytes(max_output_bytes_)));
    }
    room -= row_bytes * rows;
    // NOLINTNEXTLINE(*-avoid-c-arrays)
    memory_.push_back(std::make_unique_for_overwrite<char[]>(row_bytes * rows));
    output.shape[0] = whole_.rows();
    output.data = {memory_.back().get(), row_bytes * rows};
  }
  outputs_ = std::move(joined);
  return absl::OkStatus();
}

absl::Status SlicedMessage::Gather(const Slice& slice, const Tensors& outputs,
                                   const BatchTimes& times) {
  const MutexLock lock(mutex_);
  if (failure_) return absl::OkStatus();
  if (outputs_.empty()) LANEWAY_RETURN_IF_ERROR(MakeRoom(outputs));
  times_ = {std::min(times_.started, times.started), times_.compute + times.compute};
  const Tensors places = SliceRows(outputs_, slice.first_row, slice.rows());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape != places[i].shape || outputs[i].absent != places[i].absent) {
      return absl::InternalError(
          Cat("its slices gave an output the shapes ", FormatShape(outputs[i].shape), " and ",
              FormatShape(places[i].shape), ", which cannot be joined: set slice_rows to 0"));
    }
    std::ranges::copy(outputs[i].data,
                      memory_[i].get() + (places[i].data.data() - outputs_[i].data.data()));
  }
  return absl::OkStatus();
}

void SlicedMessage::CountAnswer() {
  if (--unanswered_ != 0) return;
  const std::unique_ptr<SlicedMessage> self(this);
  if (whole_.cancelled) {
    FailAbandoned(whole_, Clock::now());
  } else if (failure_) {
    whole_.Fail(failure_->first, failure_->second);
  } else {
    whole_.Succeed(outputs_, times_);
  }
}

}  // namespace laneway
