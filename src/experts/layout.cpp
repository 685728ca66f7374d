#include "experts/layout.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

namespace headway::experts {
namespace {

/// What a head keeps of the start of its memory. On the host its cache slows every step, and its weights every probe,
/// so each goes only if it adds enough to the model's slots.
size_t kept_bytes(const HeadNeeds& head, size_t models_bytes) {
  constexpr double kWorthCache = 0.02;
  constexpr double kWorthWeights = 0.01;
  const auto share = [&](size_t bytes) { return static_cast<double>(bytes) / static_cast<double>(models_bytes); };
  if (share(head.cache_bytes) >= kWorthCache) return 0;
  return head.cache_bytes + (share(head.weight_bytes) >= kWorthWeights ? 0 : head.weight_bytes);
}

std::int32_t places(size_t bytes) { return static_cast<std::int32_t>(ceil_div(bytes, ops::kPlaceBytes)); }

std::int32_t slot_places(const ops::Experts& op) {
  return places(op.gate.first.bytes() + op.up.first.bytes() + op.down.first.bytes());
}

/// Each further slot goes to the pool with the fewest for a layer, where it saves the most misses.
void share_out(std::span<Layout::Pool> pools, int spare_places, int count) {
  const auto per_layer = [&](const Layout::Pool& pool) -> double {
    return pool.slots.slot_places > spare_places ? count : 1.0 * pool.slots.slots / pool.layers;
  };
  while (true) {
    Layout::Pool& poorest = *std::ranges::min_element(pools, {}, per_layer);
    if (per_layer(poorest) >= count) return;
    ++poorest.slots.slots;
    ++poorest.slots.borrowed_slots;
    spare_places -= poorest.slots.slot_places;
  }
}

}  // namespace

size_t pool_bytes(const ops::ExpertPool& pool) { return ops::kPlaceBytes * pool.slot_places * pool.slots; }

std::vector<ops::Experts> routed_layers(std::span<const ops::Op> body) {
  std::vector<ops::Experts> layers;
  for (const ops::Op& op : body) {
    if (const auto* routed = std::get_if<ops::Experts>(&op)) layers.push_back(*routed);
  }
  return layers;
}

Layout::Layout(std::span<const ops::Experts> layers, double per_layer, HeadNeeds head) {
  for (const ops::Experts& layer : layers) {
    if (pool_of(layer) == pools_.size()) pools_.push_back({{.slot_places = slot_places(layer)}});
    ++pools_[pool_of(layer)].layers;
    largest_slot_bytes_ = std::max(largest_slot_bytes_, slot_places(layer) * ops::kPlaceBytes);
    host_sum_bytes_ =
        std::max(host_sum_bytes_, sizeof(float) * ops::kMaxStepRows * layer.used * 2 * layer.gate.first.rows);
  }
  const int count = layers.front().count;
  const int used = layers.front().used;
  const std::span in_prefill = layers.first(layers.size() - (head.rows > 0 ? 1 : 0));
  for (const ops::Experts& layer : in_prefill) {
    room_bytes_ = std::max(room_bytes_, ops::kPlaceBytes * slot_places(layer) * count);
  }
  const bool head_is_apart =
      pools_.size() > 1 && std::ranges::count(in_prefill, pools_.back().slots.slot_places, slot_places) == 0;
  Pool* const heads_pool = head_is_apart ? &pools_.back() : nullptr;
  const std::span models_pools = std::span(pools_).first(pools_.size() - (head_is_apart ? 1 : 0));
  for (Pool& pool : pools_) {
    const int in_one_step = std::min(count, (&pool == heads_pool ? head.rows : ops::kMaxStepRows) * used);
    pool.slots.slots = std::max(static_cast<int>(pool.layers * std::min<double>(per_layer, count)), in_one_step + used);
    pool.slack = pool.slots.slots - in_one_step;
    cached_bytes_ += pool_bytes(pool.slots);
  }

  for (Pool& pool : models_pools) pool.slots.first_place = places(take(pool_bytes(pool.slots)));
  offsets_.lendable = models_bytes_ = bytes_;
  // A prompt's rooms begin where the first pool does, and must not reach the head's memory.
  const bool rooms_end_here = models_bytes_ >= room_bytes_;
  if (rooms_end_here) {
    offsets_.head_memory = take(head.bytes);
    offsets_.lendable += kept_bytes(head, models_bytes_);
    bytes_between_ = bytes_ - offsets_.lendable;
  }
  if (head_is_apart) heads_pool->slots.first_place = places(take(pool_bytes(heads_pool->slots)));
  bytes_ = std::max(bytes_, room_bytes_);
  if (!rooms_end_here) offsets_.head_memory = take(head.bytes);
  overlap_head(models_pools, heads_pool, count, used);

  int slots = 0;
  for (Pool& pool : pools_) pool.slots.first_slot = std::exchange(slots, slots + pool.slots.slots);
  heads_refuge_.first_slot = pools_.back().slots.first_slot;
  offsets_.ledger = take(sizeof(ops::ExpertLedger));
  offsets_.homes = take(sizeof(std::int32_t) * layers.size() * count);
  offsets_.owners = take(sizeof(std::int32_t) * slots);
  offsets_.standings = take(sizeof(std::uint64_t) * slots);
  offsets_.tickets = take(sizeof(std::uint64_t) * slots);
  offsets_.leans = take(sizeof(std::int32_t) * pools_.size() * ops::HostShare::kLeans);
  offsets_.host_sums = take(host_sum_bytes_);
}

/// `head` is null unless the head has a pool of its own.
void Layout::overlap_head(std::span<Pool> models, Pool* head, int count, int used) {
  const int between = places(bytes_between_);
  int spare_places = between;
  if (head != nullptr) spare_places += head->slots.slots * head->slots.slot_places;
  share_out(models, spare_places, count);
  int layers = 0;
  for (Pool& pool : models) {
    pool.slots.first_borrowed_place = places(offsets_.lendable) + borrowed_places_;
    borrowed_places_ += pool.slots.borrowed_slots * pool.slots.slot_places;
    overlap_share_ += 1.0 * pool.layers * pool.slots.borrowed_slots / (pool.slots.slots - pool.slots.borrowed_slots);
    layers += pool.layers;
  }
  overlap_share_ /= layers;
  if (head == nullptr) return;
  heads_lent_slots_ = ceil_div(std::max(0, borrowed_places_ - between), head->slots.slot_places);
  if (heads_lent_slots_ <= head->slack - used) {
    head->slack -= heads_lent_slots_;
    return;
  }
  heads_lent_slots_ = head->slots.slots;
  heads_refuge_ = {.slots = head->slots.slots - head->slack, .slot_places = head->slots.slot_places};
}

std::vector<int> Layout::overlap(Tenant tenant) const {
  std::vector<int> slots;
  const auto add = [&](int first, int count) {
    std::ranges::copy(std::views::iota(first, first + count), std::back_inserter(slots));
  };
  if (tenant == Tenant::head) {
    add(pools_.back().slots.first_slot, heads_lent_slots_);
  } else {
    for (const auto& [pool, layers, slack] : pools_)
      add(pool.first_slot + pool.slots - pool.borrowed_slots, pool.borrowed_slots);
  }
  return slots;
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
