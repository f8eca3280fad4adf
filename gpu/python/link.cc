#include "gpu/python/link.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/base/cores.h"
#include "core/base/linger.h"
#include "core/base/status.h"
#include "core/ipc/unpack_list.h"
#include "gpu/worker/lifeline.h"

namespace laneway {
namespace {

std::atomic<const Channel*> open_channel = nullptr;

// Pausing the batch in hand would then only delay the urgent one behind it.
bool HasMoreUrgentBatch(std::uint32_t lane) {
  const Channel* channel = open_channel;
  for (std::uint32_t urgent = 0; channel != nullptr && urgent < lane; ++urgent) {
    const LaneMailbox& mailbox = channel->mailbox(urgent);
    if (mailbox.submitted.written() != mailbox.completed.written()) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<ModelLink*> ModelLink::Open() {
  for (const int fd : {kControlFd, kChannelFd, kGateSignalFd, kUnpackListFd}) {
    fcntl(fd, F_SETFD, FD_CLOEXEC);
  }
  LANEWAY_ASSIGN_OR_RETURN(WorkerSetup setup, ReceiveSetup(kControlFd, Clock::now() + kSetupLimit));
  LANEWAY_ASSIGN_OR_RETURN(Channel channel,
                           Channel::Attach(Fd(kChannelFd), setup.lanes.size(), setup.slot_bytes));
  const absl::StatusOr<ModelGates> gates = ModelGates::Load(HasMoreUrgentBatch);
  if (!gates.ok()) SendReport(kControlFd, gates.status()).IgnoreError();
  LANEWAY_RETURN_IF_ERROR(gates.status());
  auto* link = new ModelLink(std::move(setup), std::move(channel), *gates);
  open_channel = &link->channel_;
  ChannelHeader& header = link->channel_.header();
  header.device_open = 1;
  ReportCrashes(header);
  StartHeartbeat(header, [link] {
    link->dismissed_ = true;
    link->channel_.mailbox(0).bell.Wake();
    return link->serving_.load();
  });
  return link;
}

void ModelLink::Report(const absl::StatusOr<ModelReport>& model) {
  serving_ = model.ok();
  if (!model.ok()) {
    SendReport(kControlFd, model.status()).IgnoreError();
    return;
  }
  WorkerReport report;
  report.device.kind = setup_.device.kind;
  report.device.sms = UsableCores();
  report.lanes.assign(setup_.lanes.size(), {.sms = report.device.sms});
  report.models = {*model};
  SendReport(kControlFd, report).IgnoreError();
}

std::optional<ModelLink::Job> ModelLink::TryTake() {
  // Now and then the search begins at a later lane, so that none starves.
  constexpr std::uint64_t kTurnsOfUrgentLanes = 8;
  const std::size_t first = taken_ % kTurnsOfUrgentLanes == 0 ? taken_ / kTurnsOfUrgentLanes : 0;
  for (std::size_t i = 0; i < cursors_.size(); ++i) {
    const std::size_t lane = (first + i) % cursors_.size();
    if (const auto slot = channel_.mailbox(lane).submitted.Pop(cursors_[lane])) {
      ++taken_;
      started_ = Clock::now();
      gates_.SetLane(lane);
      return job_ = {lane, *slot};
    }
  }
  return std::nullopt;
}

std::optional<ModelLink::Job> ModelLink::Next() {
  do {
    if (const std::optional<Job> job = TryTake()) return job;
    CpuRelax();
  } while (Clock::now() < spins_until_);
  Doorbell& bell = channel_.mailbox(0).bell;
  bell.Switch(true);
  for (;;) {
    const std::uint32_t ticket = bell.Ticket();
    if (const std::optional<Job> job = TryTake(); job || dismissed_) {
      bell.Switch(false);
      return job;
    }
    bell.Wait(ticket, Duration::max());
  }
}

void ModelLink::Finish(const absl::Status& verdict, std::uint32_t more,
                       std::optional<Duration> compute) {
  const Slot slot = channel_.slot(job_.lane, job_.slot);
  BatchResult& result = slot.result;
  result.serial = slot.request.serial;
  result.code = verdict.code();
  result.more = more;
  result.own_process_uses_gpu = gates_.UsesCuda() ? 1 : 0;
  result.started = started_;
  result.finished = Clock::now();
  result.times = {.compute = compute.value_or(result.finished - started_)};
  result.error.at(verdict.message().copy(result.error.data(), result.error.size() - 1)) = 0;
  // Not for longer, as a worker does: there may be more models' processes than cores.
  if (setup_.lanes[job_.lane].polls) spins_until_ = result.finished + Linger::kShortest;
  channel_.mailbox(job_.lane).completed.Push(job_.slot);
  channel_.header().bell.Ring();
}

}  // namespace laneway
