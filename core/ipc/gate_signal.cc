#include "core/ipc/gate_signal.h"

#include <optional>

#include "core/base/status.h"

namespace laneway {
namespace {

constexpr std::size_t kClaimsStride = 128;
constexpr std::size_t kSignalBytes = std::size_t{64} << 10U;

void ShowWork(const std::vector<GateSignal::Page>& pages, std::size_t lane, LaneWork work) {
  for (const GateSignal::Page& page : pages) {
    if (work.elsewhere || (work.in_shared_worker && !page.of_shared_worker)) {
      page.memory->word &= ~GatePage::IdleBit(lane);
    } else {
      page.memory->word |= GatePage::IdleBit(lane);
    }
  }
}

}  // namespace

absl::StatusOr<GateSignal> GateSignal::Create() {
  LANEWAY_ASSIGN_OR_RETURN(Fd fd, SealedMemoryFile("laneway-gates", kSignalBytes));
  return Attach(std::move(fd));
}

absl::StatusOr<GateSignal> GateSignal::Attach(Fd fd) {
  LANEWAY_ASSIGN_OR_RETURN(MappedFile memory, MappedFile::Share(fd.get()));
  if (memory.bytes().size() != kSignalBytes) {
    return absl::FailedPreconditionError("the gate signal comes from a different build");
  }
  return GateSignal(std::move(fd), std::move(memory));
}

void GateSignal::SetWork(std::size_t lane, std::size_t lane_count, LaneWork work) const {
  if (lane + 1 == lane_count) return;
  const std::uint32_t bit = std::uint32_t{1} << lane;
  for (std::size_t later = lane + 1; later < lane_count; ++later) {
    if (work.in_shared_worker) {
      claims(later) |= bit;
    } else {
      claims(later) &= ~bit;
    }
  }
  processes_->work.at(lane) = work;
  ShowWork(*processes_->pages.Get(), lane, work);
}

void GateSignal::SetPages(std::vector<Page> pages) {
  processes_->pages.Set(std::move(pages));
  const auto published = processes_->pages.Get();
  for (std::size_t lane = 0; lane < GatePage::kLanes; ++lane) {
    // If the lane's work changes meanwhile, this may have written over the lane's own write.
    for (std::optional<LaneWork> shown; shown != processes_->work.at(lane).load();) {
      ShowWork(*published, lane, shown.emplace(processes_->work.at(lane)));
    }
  }
}

void GateSignal::HoldOpen(bool on) const {
  // This would be the bit of the last lane, which claims nothing.
  constexpr std::uint32_t kSign = std::uint32_t{1} << (kMaxGatedLanes - 1);
  for (std::size_t lane = 1; lane < kMaxGatedLanes; ++lane) {
    on ? claims(lane) |= kSign : claims(lane) &= ~kSign;
  }
}

void GateSignal::Clear() const {
  for (std::size_t lane = 0; lane < kMaxGatedLanes; ++lane) claims(lane) = 0;
}

std::atomic<std::uint32_t>& GateSignal::claims(std::size_t lane) const {
  return *reinterpret_cast<std::atomic<std::uint32_t>*>(&memory()[lane * kClaimsStride]);
}

}  // namespace laneway
