#include <algorithm>
#include <vector>

#include "cpu/stages/ranking.h"
#include "cpu/stages/stages.h"

namespace headway::cpu {

void execute(const ops::LoadExperts& op, const Context& context) {
  std::vector<bool> wanted(op.count);
  for (int row = 0; row < context.batch.rows; ++row) {
    const std::span logits(row_of(op.logits, row, op.count), op.count);
    for (const Ranked& chosen : highest(logits, op.used)) wanted[chosen.index] = true;
  }

  ops::ExpertLedger& ledger = *op.ledger;
  const std::span last_used(op.pool.last_used, op.pool.slots);
  if (context.is_decode()) ++ledger.clock;
  std::vector<int> misses;
  for (int expert = 0; expert < op.count; ++expert) {
    if (!wanted[expert]) continue;
    ++context.batch.step->usage.experts;
    if (const int slot = op.pool.homes[op.first_home + expert] - 1; slot < 0) {
      misses.push_back(expert);
    } else {
      ledger.places[expert] = op.place_of_slot(slot);
      if (context.is_decode()) last_used[slot] = ledger.clock;
    }
  }
  context.batch.step->usage.expert_misses += misses.size();

  for (int index = 0; index < std::ssize(misses); ++index) {
    if (context.is_decode()) {
      const auto oldest = std::ranges::min_element(last_used);
      *oldest = ledger.clock;
      op.admit(misses[index], static_cast<int>(oldest - last_used.begin()));
    } else {
      ledger.places[misses[index]] = op.place_of_spare(index);
    }
  }
  context.pool.for_each(static_cast<int>(misses.size()), [&](int index, Scratch& /*own*/) {
    std::byte* to = row_of(op.arena, ledger.places[misses[index]], ops::kPlaceBytes);
    for (const auto& [first, stride] : op.sources)
      to = std::copy_n(row_of(first.data, misses[index], stride), first.bytes(), to);
  });
}

}  // namespace headway::cpu
