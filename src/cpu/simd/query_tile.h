#pragma once

// What the attention kernel is given.

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/layouts.h"
#include "ops/attention.h"

namespace headway::cpu::simd {

/// The positions that a row may attend to, in ascending order: those of `listed` blocks, then all from `tail` on.
struct Visible {
  const std::int32_t* blocks = nullptr;
  int listed = 0;
  int tail = 0;

  [[nodiscard]] int count_up_to(int position) const { return listed * ops::kIndexerBlock + position + 1 - tail; }
  [[nodiscard]] int position(int entry) const {
    const int block = entry / ops::kIndexerBlock;
    return block < listed ? blocks[block] * ops::kIndexerBlock + entry % ops::kIndexerBlock
                          : tail + entry - listed * ops::kIndexerBlock;
  }
};

/// A softmax's denominator: mass · exp(top).
struct SoftmaxTotal {
  float top;
  float mass;
};

/// A query sees the entries from `begin` up to `end`, at least one of them.
struct Query {
  const float* values = nullptr;  // [head_size], already scaled
  int begin = 0;
  int end = 0;
  float* sums = nullptr;  // [head_size]: Σ exp(score − top) · value
  SoftmaxTotal* total = nullptr;
};

inline constexpr int kMaxHeadSize = 512;

/// Queries that share a sequence and a KV head. From query to query `begin` and `end` do not fall, and leave no gap.
struct QueryTile {
  ops::Cache keys;
  ops::Cache values;
  size_t head_offset = 0;  // of the KV head in both
  int head_size = 0;
  ops::Pages pages;
  int sequence = 0;
  Visible visible;
  int count = 0;
  std::array<Query, kTile> queries;

  /// Where an entry lies in `keys` and in `values`.
  [[nodiscard]] size_t offset(int entry) const {
    return head_offset + static_cast<size_t>(pages.place(sequence, visible.position(entry))) * head_size;
  }
};

}  // namespace headway::cpu::simd
