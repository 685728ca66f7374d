#include "experts/layout.h"

#include <algorithm>
#include <utility>

namespace headway::experts {

Layout::Layout(std::span<const ops::Op> body, int rows, int per_layer) {
  int count = 0;
  int used = 0;
  size_t largest = 0;
  for (const ops::Op& each : body) {
    const auto* op = std::get_if<ops::Experts>(&each);
    if (op == nullptr) continue;
    auto pool = std::ranges::find(pools_, slot_bytes(*op), &Pool::slot_bytes);
    if (pool == pools_.end()) pool = pools_.insert(pool, {slot_bytes(*op)});
    ++pool->layers;
    count = op->count;
    used = op->used;
    largest = std::max(largest, pool->slot_bytes);
  }
  const auto most_chosen = [&](int choosers) { return std::min(count, choosers * used); };
  for (Pool& pool : pools_) {
    pool.slots = std::max(pool.layers * std::min(per_layer, count), most_chosen(ops::kMaxStepRows));
    pool.first_slot = take(pool.slots * pool.slot_bytes);
  }
  spare_ = take(most_chosen(rows) * largest);
  ledger_ = take(sizeof(ops::ExpertLedger));
  for (Pool& pool : pools_) {
    pool.owners = take(pool.slots * sizeof(std::int32_t));
    pool.last_used = take(pool.slots * sizeof(std::uint64_t));
    pool.homes = take(sizeof(std::int32_t) * pool.layers * count);
  }
}

int Layout::count_in(std::span<const ops::Op> body) {
  const auto found =
      std::ranges::find_if(body, [](const ops::Op& op) { return std::holds_alternative<ops::Experts>(op); });
  return found == body.end() ? 0 : std::get<ops::Experts>(*found).count;
}

size_t Layout::slot_bytes(const ops::Experts& op) {
  return round_up(op.gate.first.bytes() + op.up.first.bytes() + op.down.first.bytes(), ops::kPlaceBytes);
}

size_t Layout::take(size_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, ops::kPlaceBytes)); }

}  // namespace headway::experts
