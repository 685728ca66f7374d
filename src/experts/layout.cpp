#include "experts/layout.h"

#include <algorithm>
#include <utility>

namespace headway::experts {
namespace {

std::int32_t places(size_t bytes) { return static_cast<std::int32_t>(ceil_div(bytes, ops::kPlaceBytes)); }

std::int32_t slot_places(const ops::Experts& op) {
  return places(op.gate.first.bytes() + op.up.first.bytes() + op.down.first.bytes());
}

}  // namespace

std::vector<ops::Experts> routed_layers(std::span<const ops::Op> body) {
  std::vector<ops::Experts> layers;
  for (const ops::Op& op : body) {
    if (const auto* routed = std::get_if<ops::Experts>(&op)) layers.push_back(*routed);
  }
  return layers;
}

Layout::Layout(std::span<const ops::Experts> layers, int per_layer, int draft_rows) {
  for (const ops::Experts& layer : layers) {
    if (pool_of(layer) == pools_.size()) pools_.push_back({{.slot_places = slot_places(layer)}});
    ++pools_[pool_of(layer)].layers;
    largest_slot_bytes_ = std::max(largest_slot_bytes_, slot_places(layer) * ops::kPlaceBytes);
    host_sum_bytes_ =
        std::max(host_sum_bytes_, sizeof(float) * ops::kMaxStepRows * layer.used * 2 * layer.gate.first.rows);
  }
  const int count = layers.front().count;
  const std::span in_prefill = layers.first(layers.size() - (draft_rows > 0 ? 1 : 0));
  for (const ops::Experts& layer : in_prefill) {
    room_bytes_ = std::max(room_bytes_, ops::kPlaceBytes * slot_places(layer) * count);
  }
  const auto only_drafts = [&](const Pool& pool) {
    return std::ranges::count(in_prefill, pool.slots.slot_places, slot_places) == 0;
  };
  const bool head_is_apart = pools_.size() > 1 && only_drafts(pools_.back());
  if (head_is_apart) std::ranges::stable_sort(pools_.begin(), pools_.end() - 1, {}, &Pool::layers);
  int slots = 0;
  for (Pool& pool : pools_) {
    const int in_one_step = std::min(count, (only_drafts(pool) ? draft_rows : ops::kMaxStepRows) * layers.front().used);
    pool.slots.slots = std::max(pool.layers * std::min(per_layer, count), in_one_step + layers.front().used);
    pool.slack = pool.slots.slots - in_one_step;
    pool.slots.first_slot = std::exchange(slots, slots + pool.slots.slots);
    pool.slots.first_place = places(take(ops::kPlaceBytes * pool.slots.slot_places * pool.slots.slots));
  }
  if (head_is_apart) overlap_last_pools(count, layers.front().used);
  slots += models_overlap_.end - models_overlap_.first;
  cached_bytes_ = bytes_;
  bytes_ = std::max(bytes_, room_bytes_);
  offsets_ = {.ledger = take(sizeof(ops::ExpertLedger)),
              .homes = take(sizeof(std::int32_t) * layers.size() * count),
              .owners = take(sizeof(std::int32_t) * slots),
              .standings = take(sizeof(std::uint64_t) * slots),
              .tickets = take(sizeof(std::uint64_t) * slots),
              .leans = take(sizeof(std::int32_t) * pools_.size() * ops::HostShare::kLeans),
              .host_sums = take(host_sum_bytes_)};
}

void Layout::overlap_last_pools(int count, int used) {
  Pool& head = pools_.back();
  Pool& model = pools_[pools_.size() - 2];
  const int spare_places = (head.slack - used) * head.slots.slot_places;
  const int gained = std::min(spare_places / model.slots.slot_places, model.layers * count - model.slots.slots);
  if (gained <= 0) return;
  const int lost = ceil_div(gained * model.slots.slot_places, head.slots.slot_places);
  model.slots.slots += gained;
  head.slots.first_slot += gained;
  head.slack -= lost;
  models_overlap_ = {head.slots.first_slot - gained, head.slots.first_slot};
  heads_overlap_ = {head.slots.first_slot, head.slots.first_slot + lost};
}

size_t Layout::pool_of(const ops::Experts& layer) const {
  const auto size = [](const Pool& pool) { return pool.slots.slot_places; };
  return std::ranges::find(pools_, slot_places(layer), size) - pools_.begin();
}

ops::SpareRoom Layout::spare(int layer, bool streams) const {
  const int rooms = streams && has_two_rooms() ? 2 : 1;
  ops::SpareRoom room{.first_place = places(layer % rooms * room_bytes_)};
  for (const Pool& pool : pools_) {
    const int covered = places(rooms * room_bytes_) - pool.slots.first_place;
    if (covered <= 0) break;
    room.lent_slots = pool.slots.first_slot + std::min(pool.slots.slots, ceil_div(covered, pool.slots.slot_places));
  }
  return room;
}

size_t Layout::take(size_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, ops::kPlaceBytes)); }

}  // namespace headway::experts
