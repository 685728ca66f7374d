#include "experts/binder.h"

#include <algorithm>

namespace headway::experts {

std::pair<ops::LoadExperts, ops::Experts> Binder::bind(ops::Experts op) {
  const auto places = [](size_t bytes) { return static_cast<std::int32_t>(bytes / ops::kPlaceBytes); };
  const auto pool = std::ranges::find(layout_.pools(), Layout::slot_bytes(op), &Layout::Pool::slot_bytes);
  const ops::LoadExperts load{.logits = op.logits,
                              .count = op.count,
                              .used = op.used,
                              .sources = {op.gate, op.up, op.down},
                              .arena = arena_,
                              .slot_places = places(pool->slot_bytes),
                              .spare_place = places(layout_.spare()),
                              .pool = {places(pool->first_slot), pool->slots, at<std::int32_t>(pool->owners),
                                       at<std::uint64_t>(pool->last_used), at<std::int32_t>(pool->homes)},
                              .first_home = op.count * bound_[pool - layout_.pools().begin()]++,
                              .ledger = at<ops::ExpertLedger>(layout_.ledger())};
  const std::byte* in_slot = arena_;
  for (ops::ExpertMatrices* matrices : {&op.gate, &op.up, &op.down}) {
    matrices->first.data = std::exchange(in_slot, in_slot + matrices->first.bytes());
    matrices->stride = ops::kPlaceBytes;
  }
  op.places = load.ledger->places;
  return {load, op};
}

}  // namespace headway::experts
