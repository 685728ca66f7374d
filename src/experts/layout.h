#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/ops.h"

namespace headway::experts {

size_t pool_bytes(const ops::ExpertPool& pool);

/// The Experts ops of a model's body, in order.
std::vector<ops::Experts> routed_layers(std::span<const ops::Op> body);

/// Who has the use of the memory that a draft head shares with the model's pools.
enum class Tenant : std::uint8_t { head, model };

/// What the last layer needs if it is a draft head's.
struct HeadNeeds {
  int rows = 0;             // the most that it gets, never in prefill; 0 if there is no head
  size_t bytes = 0;         // of memory that can move to the host while nothing is drafted
  size_t cache_bytes = 0;   // the first of `bytes`, which every step writes to; whole places
  size_t weight_bytes = 0;  // the next, which only drafts read; whole places
};

/// How a cache divides its memory on the device. Layers whose experts are of one size share a pool, so that no slot is
/// wasted on a smaller expert; a pool's share follows its number of layers.
///
/// After the model's pools come a draft head's memory, and any pool that only drafts use. The model's pools borrow
/// further slots there, as far as the head can do without them.
class Layout {
 public:
  struct Pool {
    ops::ExpertPool slots;
    int layers = 0;
    int slack = 0;  // slots beyond what one step may need, whenever the pool is in use
  };

  /// Offsets in bytes. All from `ledger` on is bookkeeping.
  struct Offsets {
    size_t head_memory = 0;
    size_t lendable = 0;  // where the model's borrowed slots begin
    size_t ledger = 0;
    size_t homes = 0;
    size_t owners = 0;
    size_t standings = 0;
    size_t tickets = 0;
    size_t leans = 0;  // for each pool
    size_t host_sums = 0;
  };

  /// A pool gets more than `per_layer` experts for each of its layers if one step, and a row of unfilled slots, may
  /// need more.
  Layout(std::span<const ops::Experts> layers, double per_layer, HeadNeeds head = {});

  [[nodiscard]] std::span<const Pool> pools() const { return pools_; }
  [[nodiscard]] size_t pool_of(const ops::Experts& layer) const;
  [[nodiscard]] bool has_overlap() const { return borrowed_places_ > 0; }
  /// The slots that are open only while the shared memory is this tenant's.
  [[nodiscard]] std::vector<int> overlap(Tenant tenant) const;
  /// The share by which a layer's slots grow while the model is the tenant, on average.
  [[nodiscard]] double overlap_share() const { return overlap_share_; }
  /// Of the head's memory from `offsets().lendable` on, if the model's slots overlap it, and otherwise 0.
  [[nodiscard]] size_t lent_bytes() const { return has_overlap() ? bytes_between_ : 0; }
  /// Whether the overlap leaves the head's pool too few slots for a pass.
  [[nodiscard]] bool lends_heads_pool() const { return heads_refuge_.slots > 0; }
  /// If so, the first slots of that pool that a pass needs, for memory of their own.
  [[nodiscard]] const ops::ExpertPool& heads_refuge() const { return heads_refuge_; }
  /// Where layer number `layer` puts the experts that the pools lack, in a prefill pass.
  [[nodiscard]] ops::SpareRoom spare(int layer, bool streams) const;
  /// Whether one layer's experts can be streamed while another's are in use.
  [[nodiscard]] bool has_two_rooms() const { return models_bytes_ >= 2 * room_bytes_; }
  [[nodiscard]] const Offsets& offsets() const { return offsets_; }

  [[nodiscard]] size_t largest_slot_bytes() const { return largest_slot_bytes_; }
  [[nodiscard]] size_t host_sum_bytes() const { return host_sum_bytes_; }
  /// Of the pools' slots.
  [[nodiscard]] size_t cached_bytes() const { return cached_bytes_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  size_t take(size_t bytes);
  void overlap_head(std::span<Pool> models, Pool* head, int count, int used);

  std::vector<Pool> pools_;
  int borrowed_places_ = 0;
  int heads_lent_slots_ = 0;  // the first of its pool
  double overlap_share_ = 0;
  ops::ExpertPool heads_refuge_;
  Offsets offsets_;
  size_t largest_slot_bytes_ = 0;
  size_t host_sum_bytes_ = 0;
  size_t room_bytes_ = 0;
  size_t cached_bytes_ = 0;
  size_t models_bytes_ = 0;   // of those, in pools that the model uses
  size_t bytes_between_ = 0;  // what the head can lend before its pool
  size_t bytes_ = 0;
};

}  // namespace headway::experts
