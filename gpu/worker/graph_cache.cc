#include "gpu/worker/graph_cache.h"

#include "core/base/status.h"

namespace laneway {
namespace {

// A shape that finds the queue full asks again when it next comes.
constexpr std::size_t kMaxPendingCaptures = 8;

ShapeKey KeyOf(const Places& inputs) {
  ShapeKey key;
  for (const TensorPlace& input : inputs) {
    const ShapeView shape = input.absent != 0 ? ShapeView(&kAnySize, 1) : input.shape();
    key.insert(key.end(), shape.begin(), shape.end());
    if (shape.empty()) key.push_back(0);
  }
  return key;
}

}  // namespace

GraphCache::GraphCache(const Model& model, std::span<const std::int64_t> batches,
                       const Channel& channel, std::size_t lane, CaptureThread& thread)
    : model_(model),
      batches_(batches.begin(), batches.end()),
      channel_(channel),
      lane_(lane),
      thread_(thread),
      admission_(static_cast<std::size_t>(model.max_cached_graphs())) {}

// A queued capture then finds its entry gone, and does nothing.
GraphCache::~GraphCache() {
  thread_.Run([this] {
    pending_.clear();
    entries_.clear();
    for (; !capturers_.empty(); capturers_.pop_back()) {
      capturers_.back().device().Occupy([this] { capturers_.back().Release(); });
    }
  });
}

absl::Status GraphCache::AddPlacement(const PlacedModel& placed) {
  LANEWAY_ASSIGN_OR_RETURN(LaneDevice* const device, placed.device().CaptureDevice());
  absl::Status status;
  thread_.Run([&] {
    PlacedModel& capturer = capturers_.emplace_back(model_, *device, channel_, lane_);
    device->Occupy([&] { status = capturer.PrepareToCapture(placed.Overlaps()); });
  });
  return status;
}

std::shared_ptr<Bucket> GraphCache::Find(std::span<const TensorPlace> inputs,
                                         std::size_t placement) {
  absl::StatusOr<Places> padded = PaddedInputs(model_, inputs, batches_, channel_.slot_bytes());
  if (!padded.ok() || EndOf(*padded) == 0) return nullptr;
  const ShapeKey key = KeyOf(*padded);
  admission_.Count(key);
  Update();
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    Request(key, *std::move(padded));
    return nullptr;
  }
  Entry& entry = *found->second;
  if (entry.buckets.empty()) return nullptr;
  return {found->second, &entry.buckets[placement]};
}

void GraphCache::Request(const ShapeKey& key, Places inputs) {
  if (pending_.size() >= kMaxPendingCaptures || pending_.contains(key)) return;
  const std::optional<ShapeAdmission::Admitted> admitted = admission_.TryAdmit(key);
  if (!admitted) return;
  if (admitted->evicted) Evict(*admitted->evicted);
  const std::weak_ptr<Entry> wanted = pending_[key] = std::make_shared<Entry>();
  thread_.Post([this, wanted, inputs = std::move(inputs)] {
    if (const std::shared_ptr<Entry> entry = wanted.lock()) Capture(inputs, *entry);
  });
}

// A batch in flight holds its own reference to the graphs.
void GraphCache::Evict(const ShapeKey& key) {
  if (pending_.erase(key) != 0) return;
  std::shared_ptr<Entry> entry = std::move(entries_.extract(key).mapped());
  --(entry->status.ok() ? counts_.captured : counts_.failed);
  thread_.Post([entry = std::move(entry)] {});
}

void GraphCache::Capture(const Places& inputs, Entry& entry) {
  channel_.header().disturbances.Begin();
  for (const PlacedModel& capturer : capturers_) {
    if (!entry.status.ok()) break;
    capturer.device().Occupy(
        [&] { entry.status = capturer.CaptureShape(inputs, entry.buckets.emplace_back()); });
  }
  channel_.header().disturbances.End();
  if (!entry.status.ok()) entry.buckets.clear();
  entry.finished = true;
}

GraphCacheCounts GraphCache::Update() {
  for (auto next = pending_.begin(); next != pending_.end();) {
    const auto current = next++;
    const Entry& entry = *current->second;
    if (!entry.finished) continue;
    ++(entry.status.ok() ? counts_.captured : counts_.failed);
    if (!entry.status.ok()) failure_ = std::string(entry.status.message());
    entries_.insert(pending_.extract(current));
  }
  return counts_;
}

}  // namespace laneway
