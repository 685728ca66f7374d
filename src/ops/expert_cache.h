#pragma once

// The ops that bring routed experts to the device, for models whose experts do not all fit there.

#include <algorithm>
#include <chrono>
#include <cmath>

#include "ops/expert_desk.h"

namespace headway::ops {

/// Places in the arena count in these bytes.
inline constexpr size_t kPlaceBytes = 256;

/// From this many rows on, a pass computes for long enough to stream the next layer's experts meanwhile.
inline constexpr int kStreamedRows = 512;

/// Who lies where, in all pools. An expert's matrices lie in its slot one after another. All starts as zeros.
struct ExpertBooks {
  std::int32_t* homes = nullptr;       // [layers][experts]: 1 + the expert's slot, or 0 if it has none
  std::int32_t* owners = nullptr;      // [slots]: 1 + an index into `homes`, or 0 if the slot is free
  std::uint64_t* standings = nullptr;  // [slots]: see LoadExperts::standing_after_use
  std::uint64_t* tickets = nullptr;    // [slots]: the slot is whole once the ledger's `filled` has reached this

  HEADWAY_PORTABLE void release(int slot) const { release(slot, owners[slot]); }
  HEADWAY_PORTABLE void release(int slot, int owner) const {
    if (owner != 0) homes[owner - 1] = 0;
    owners[slot] = 0;
    standings[slot] = 0;
  }
};

/// The slots of all layers whose experts are of one size. The last may be borrowed, and lie apart from the others.
struct ExpertPool {
  std::int32_t first_slot = 0;
  std::int32_t slots = 0;
  std::int32_t first_place = 0;
  std::int32_t slot_places = 0;  // the size of a slot
  std::int32_t borrowed_slots = 0;
  std::int32_t first_borrowed_place = 0;

  [[nodiscard]] HEADWAY_PORTABLE std::int32_t place_of(int slot) const {
    const int index = slot - first_slot;
    const int own = slots - borrowed_slots;
    return index < own ? first_place + index * slot_places : first_borrowed_place + (index - own) * slot_places;
  }
};

/// Room for all of a layer's experts in prefill, which the first slots lend.
struct SpareRoom {
  std::int32_t first_place = 0;
  std::int32_t lent_slots = 0;  // for the rooms of all layers
};

/// What all layers' loads share. It starts as zeros.
struct ExpertLedger {
  // The result, for the Experts op that follows.
  std::int32_t places[kMaxExperts];
  std::int32_t host_rows[kMaxExperts];
  ExpertArrival arrival;

  std::uint64_t clock = 0;    // counts the loads of decode steps
  std::uint64_t tickets = 0;  // counts the slots that the host was asked to fill
  std::uint64_t filled = 0;   // of those, the ones that it has made whole; it raises this at any time
  std::uint32_t calls = 0;    // the serial number of the last call to the host
  std::uint32_t broken = 0;   // the host failed to answer, so the books cannot be trusted

  // For the backend.
  ExpertMisses misses;
  Relay staged[kMaxExperts / kStagedExperts];  // for each of its calls
  std::uint32_t call_before = 0;               // this load's first
  std::uint32_t finished_rows = 0;
  std::uint32_t streamed = 0;
  std::uint32_t stop_streaming = 0;
  std::uint8_t wanted[kMaxExperts];
};

/// The host's part in a decode step's misses. It multiplies rows of their gate and up matrices while the device copies
/// the rest, and fills in those rows later, when the bus is free. No wait depends on that.
struct HostShare {
  static constexpr int kLeans = 6;

  Input input;                    // without a gate or a norm by heads
  int least_rows = 0;             // for each miss, on average
  int most_rows = 0;              // 0 if it takes no part; both are multiples of kHostRowUnit
  std::int32_t* leans = nullptr;  // [kLeans]: rows above the middle of that range
  int most_unfilled = 0;          // slots
  float* sums = nullptr;          // where the device keeps the host's results: [rows][used][2][gate rows]

  [[nodiscard]] HEADWAY_PORTABLE int middle() const {
    return (least_rows + most_rows) / 2 / kHostRowUnit * kHostRowUnit;
  }
  /// A call to the host takes a time of its own, which counts for less the more misses it covers.
  [[nodiscard]] HEADWAY_PORTABLE std::int32_t& lean(int misses) const { return leans[std::min(misses, +kLeans) - 1]; }
  [[nodiscard]] HEADWAY_PORTABLE int rows(int misses) const {
    return std::clamp(middle() + lean(misses), least_rows, most_rows);
  }
  /// Each load moves the share towards where neither side waits.
  HEADWAY_PORTABLE void adapt(int misses, bool host_was_late) const {
    if (least_rows < most_rows)
      lean(misses) = rows(misses) - middle() + (host_was_late ? -kHostRowUnit : +kHostRowUnit);
  }
};

/// The host takes all rows of one miss before any of the next, which leaves the fewest slots to fill.
struct HostRows {
  int total;
  int each;

  [[nodiscard]] HEADWAY_PORTABLE int misses() const { return ceil_div(total, each); }
  [[nodiscard]] HEADWAY_PORTABLE int of_miss(int index) const { return std::clamp(total - index * each, 0, each); }
};

/// One of an expert's matrices, in bytes.
struct MatrixExtent {
  size_t start;    // in the slot
  size_t skipped;  // the host's rows
  size_t bytes;
};

/// Puts each expert that a row chooses, as in Experts, in the arena, and its place in `ledger->places`. One that has a
/// whole slot stays there. In decode, the others take the whole slots of the lowest standing, the lower slot
/// first among equals; the pool has enough for one step. In prefill they go to the spare room, whose slots must be
/// whole and lose their experts. If the host fails to answer within `patience`, this and all later steps are poisoned.
struct LoadExperts {
  const float* logits = nullptr;  // [rows][count]
  int count = 0;
  int used = 0;
  int layer = 0;              // among those with experts
  ExpertMatrices sources[3];  // gate, up and down, in memory from Device::pin; each matrix is a multiple of 16 bytes
  size_t row_bytes[3] = {};
  bool is_staged = false;  // the device cannot read `sources`, so the host passes the misses through the desk
  std::byte* arena = nullptr;
  ExpertBooks books;
  ExpertPool pool;
  SpareRoom spares[2];  // below kStreamedRows rows, and from there on
  ExpertLedger* ledger = nullptr;
  ExpertDesk desk;
  HostShare share;
  int half_life = 1;  // of a use of an expert, on the ledger's clock
  std::chrono::milliseconds patience{30'000};

  [[nodiscard]] HEADWAY_PORTABLE const SpareRoom& spare(int rows) const {
    return spares[rows >= kStreamedRows ? 1 : 0];
  }
  [[nodiscard]] HEADWAY_PORTABLE std::int32_t place_of_spare(int expert, int rows) const {
    return spare(rows).first_place + expert * pool.slot_places;
  }
  /// Or -1.
  [[nodiscard]] HEADWAY_PORTABLE int slot_of(int expert) const { return books.homes[layer * count + expert] - 1; }
  /// Whether a slot's owner is an expert of this layer that is marked in `wanted`.
  template <class Marks>
  [[nodiscard]] HEADWAY_PORTABLE bool is_among(const Marks& wanted, int owner) const {
    const int expert = owner - 1 - layer * count;
    return expert >= 0 && expert < count && wanted[expert];
  }

  [[nodiscard]] HEADWAY_PORTABLE const std::byte* source(int matrix, int expert) const {
    return sources[matrix].first.data + expert * sources[matrix].stride;
  }
  [[nodiscard]] HEADWAY_PORTABLE MatrixExtent extent(int matrix, int host_rows) const {
    const auto bytes = [this](int each) { return sources[each].first.rows * row_bytes[each]; };
    const size_t start = (matrix > 0 ? bytes(0) : 0) + (matrix > 1 ? bytes(1) : 0);
    return {start, matrix < 2 ? host_rows * row_bytes[matrix] : 0, bytes(matrix)};
  }
  /// Where the host puts miss number `index`.
  [[nodiscard]] HEADWAY_PORTABLE std::byte* staged(int index) const {
    return desk.staging + kPlaceBytes * pool.slot_places * (index % (2 * kStagedExperts));
  }
  /// The misses that one call to the host covers.
  [[nodiscard]] HEADWAY_PORTABLE int round_size() const { return is_staged ? +kStagedExperts : +kMaxExperts; }

  /// A slot's uses count for less as they age. Its standing is the time of a lone use that would count as much as all
  /// of them, and so changes only with another use.
  [[nodiscard]] HEADWAY_PORTABLE std::uint64_t standing_after_use(std::uint64_t standing, std::uint64_t now) const {
    const auto life = static_cast<float>(half_life);
    const float earlier_uses = exp2f(static_cast<float>(static_cast<std::int64_t>(standing - now)) / life);
    return now + static_cast<std::uint64_t>(life * log2f(1 + earlier_uses));
  }

  HEADWAY_PORTABLE void note_hit(int expert, int slot) const {
    ledger->places[expert] = pool.place_of(slot);
    ledger->host_rows[expert] = 0;
  }

  /// Notes the place of a chosen expert that has a whole slot, and returns the slot. Otherwise it returns -1.
  [[nodiscard]] HEADWAY_PORTABLE int find(int expert, std::uint64_t filled) const {
    const int slot = slot_of(expert);
    ledger->host_rows[expert] = 0;
    if (slot < 0 || books.tickets[slot] > filled) return -1;
    note_hit(expert, slot);
    return slot;
  }

  /// The rows that the host takes in all of a decode step's `misses`, while so many slots are unfilled.
  [[nodiscard]] HEADWAY_PORTABLE HostRows host_rows_of(int misses, std::uint64_t unfilled) const {
    const int each = sources[0].first.rows;
    if (share.most_rows == 0 || misses == 0) return {0, each};
    const int most_slots = std::max(share.most_unfilled - static_cast<int>(unfilled), 0);
    return {std::min(misses * share.rows(misses), most_slots * each), each};
  }

  /// Gives a slot that was released to miss number `index`. If the host takes rows of it, it gets the next ticket.
  HEADWAY_PORTABLE void admit(int expert, int slot, int index, std::uint64_t now, std::uint64_t tickets_before,
                              int host_rows) const {
    books.owners[slot] = layer * count + expert + 1;
    books.homes[layer * count + expert] = slot + 1;
    books.standings[slot] = now;
    books.tickets[slot] = host_rows > 0 ? tickets_before + index + 1 : 0;
    list_miss(index, {expert, pool.place_of(slot), host_rows});
  }

  HEADWAY_PORTABLE void list_miss(int index, ExpertMiss miss) const {
    ledger->misses.list[index] = miss;
    ledger->places[miss.expert] = miss.place;
    ledger->host_rows[miss.expert] = miss.host_rows;
  }
};

/// A hint, in prefill: until `next` begins, the device may copy its experts to their spare room while it runs the
/// stages in between. It follows another layer's LoadExperts in the same program, for which it `can_stream`.
struct StreamExperts {
  LoadExperts next;
};

inline bool can_stream(const LoadExperts& now, const LoadExperts& next, int rows) {
  return !next.is_staged && now.spare(rows).first_place != next.spare(rows).first_place;
}

}  // namespace headway::ops
