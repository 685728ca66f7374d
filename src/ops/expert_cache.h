#pragma once

// The op that brings routed experts to the device, for models whose experts do not all fit there.

#include "ops/products.h"

namespace headway::ops {

/// Places in the arena count in these bytes.
inline constexpr size_t kPlaceBytes = 256;

/// Slots in the arena, which all layers with experts of one size share. An expert's matrices lie in its slot one after
/// another. The arrays start as zeros.
struct ExpertPool {
  std::int32_t first_place = 0;
  std::int32_t slots = 0;
  std::int32_t* owners = nullptr;      // [slots]: 1 + an index into `homes`, or 0 if the slot is free
  std::uint64_t* last_used = nullptr;  // [slots]: the clock
  std::int32_t* homes = nullptr;       // [layers][experts]: 1 + the expert's slot, or 0 if it has none
};

/// What all layers' LoadExperts share. It starts as zeros.
struct ExpertLedger {
  std::uint64_t clock = 0;           // counts the loads of decode steps
  std::int32_t places[kMaxExperts];  // the result, for the Experts op that follows

  // For the backend.
  std::uint32_t finished_rows = 0;
  std::int32_t miss_count = 0;
  std::int32_t misses[kMaxExperts];
  std::uint8_t wanted[kMaxExperts];
};

/// Puts each expert that a row chooses, as in Experts, in the arena, and its place in `ledger->places`. One that has a
/// slot stays there. In decode, the others take the slots that have gone unused longest, the lower slot first among
/// equals; the pool has enough for one step. In prefill they go to the spare room, and the pool stays as it is.
struct LoadExperts {
  const float* logits = nullptr;  // [rows][count]
  int count = 0;
  int used = 0;
  ExpertMatrices sources[3];  // gate, up and down, in memory from Device::pin; each matrix is a multiple of 16 bytes
  std::byte* arena = nullptr;
  std::int32_t slot_places = 0;  // the size of a slot
  std::int32_t spare_place = 0;  // from here, there is room for as many slots as the rows can choose experts
  ExpertPool pool;
  int first_home = 0;  // this layer's in pool.homes
  ExpertLedger* ledger = nullptr;

  [[nodiscard]] HEADWAY_PORTABLE std::int32_t place_of_slot(int slot) const {
    return pool.first_place + slot * slot_places;
  }
  [[nodiscard]] HEADWAY_PORTABLE std::int32_t place_of_spare(int index) const {
    return spare_place + index * slot_places;
  }

  /// Gives `slot` to `expert`, and takes it from whoever had it.
  HEADWAY_PORTABLE void admit(int expert, int slot) const {
    if (const int owner = pool.owners[slot]; owner != 0) pool.homes[owner - 1] = 0;
    pool.owners[slot] = first_home + expert + 1;
    pool.homes[first_home + expert] = slot + 1;
    ledger->places[expert] = place_of_slot(slot);
  }
};

}  // namespace headway::ops
