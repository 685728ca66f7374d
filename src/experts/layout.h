#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/ops.h"

namespace headway::experts {

/// How a cache divides its memory. Layers whose experts are of one size share a pool, so that no slot is wasted on a
/// smaller expert; a pool's share follows its number of layers.
class Layout {
 public:
  struct Pool {
    size_t slot_bytes = 0;
    int layers = 0;
    int slots = 0;
    size_t first_slot = 0;  // this and the rest are offsets in bytes
    size_t owners = 0;
    size_t last_used = 0;
    size_t homes = 0;
  };

  /// For the Experts ops of `body`, in passes of up to `rows` rows. A pool gets more than `per_layer` experts for each
  /// of its layers if one step may need more.
  Layout(std::span<const ops::Op> body, int rows, int per_layer);

  /// The experts of one layer; 0 if the model has none.
  static int count_in(std::span<const ops::Op> body);
  static size_t slot_bytes(const ops::Experts& op);

  [[nodiscard]] std::span<const Pool> pools() const { return pools_; }
  [[nodiscard]] size_t ledger() const { return ledger_; }
  /// Where a prefill pass puts the experts that the pools lack.
  [[nodiscard]] size_t spare() const { return spare_; }
  /// Of the pools' slots.
  [[nodiscard]] size_t cached_bytes() const { return spare_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  size_t take(size_t bytes);

  std::vector<Pool> pools_;
  size_t spare_ = 0;
  size_t ledger_ = 0;
  size_t bytes_ = 0;
};

}  // namespace headway::experts
