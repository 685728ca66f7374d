#pragma once

// What the kernels of one Attention op agree on: which keys a row sees, how they are split among blocks, and where
// partial results go.

#include <cstdint>

#include "cuda/kernel.cuh"

namespace headway::cuda::attention {

inline constexpr int kMaxSplits = 128;
inline constexpr int kSplitUnit = 64;  // keys; a whole number of any kernel's tiles
static_assert(ops::kPagePositions % kSplitUnit == 0, "a tile lies in one page");

/// Below this position it is quicker for sparse prefill to score all keys and mask most, than to gather each row's own.
inline constexpr int kMaskedReach = 8192;
inline constexpr int kMaskBits = 32;
inline constexpr int kMaskWords = kMaskedReach / ops::kIndexerBlock / kMaskBits;

/// Where a row of the batch stands.
struct Row {
  int index = 0;
  int sequence = 0;
  int position = 0;
  int first_position = 0;  // of its part; the cache held the earlier ones before this pass
};

/// The keys that one row sees, numbered from 0 in order of position: those of its listed blocks, then all from `tail`.
/// The numbers begin with a whole block, so the first few keys may lie before the window.
struct Visible {
  const std::int32_t* blocks = nullptr;
  int listed = 0;
  int tail = 0;
  int first = 0;
  int end = 0;

  /// `key` is a multiple of kIndexerBlock, and the rest of its block follows it in the cache.
  __device__ __forceinline__ int position(int key) const {
    return key < listed ? blocks[key / ops::kIndexerBlock] * ops::kIndexerBlock : tail + key - listed;
  }
};

/// Keys cut into `count` runs of `length`, of which the last may be shorter.
struct Splits {
  int length = 0;
  int count = 0;
};

/// A query's result over some keys is a sum of values, each weighted by 2^(score − best). `total` sums the weights.
struct alignas(8) Weight {
  float best;
  float total;
};

/// A KV head's queries are numbered row by row: query q is head q % group of row q / group.
struct Work {
  ops::Attention op;
  const ops::Part* parts = nullptr;
  int rows = 0;
  int part_rows = 0;
  int group = 0;            // query heads to a KV head
  int reach = 0;            // the window, or more positions than any sequence has
  float binary_scale = 0;   // turns a product of query and key into a power of two
  bool gates_sums = false;  // not if the op has no gate, nor if `finish` applies it

  ops::Half* queries = nullptr;  // [kv_heads][rows × group][head_size], normed and rotated

  int shortest_split = 0;
  int max_splits = 1;
  bool rows_split_alike = false;      // as the last row is, rather than each by its own length
  float* partial_sums = nullptr;      // [rows][heads][max_splits][head_size]
  Weight* partial_weights = nullptr;  // [rows][heads][max_splits]

  /// [rows][kMaskWords], a bit for each block seen. Null unless the rows below kMaskedReach use masks.
  std::uint32_t* masks = nullptr;

  __device__ __forceinline__ Row row(int index) const {
    const int part = index < part_rows ? 0 : index / part_rows;  // a lone sequence need not wait for a division
    const int first_position = parts[part].position;
    return {index, parts[part].sequence, first_position + index - part * part_rows, first_position};
  }

  __device__ __forceinline__ int earliest_seen(int position) const { return max(0, position + 1 - reach); }

  __device__ __forceinline__ Visible visible(const Row& row) const {
    if (op.blocks == nullptr) {
      const int earliest = earliest_seen(row.position);
      const int tail = earliest / ops::kIndexerBlock * ops::kIndexerBlock;
      return {.tail = tail, .first = earliest - tail, .end = row.position + 1 - tail};
    }
    const int full = (row.position + 1) / ops::kIndexerBlock;
    const int listed = min(full, op.keep) * ops::kIndexerBlock;
    const int tail = full * ops::kIndexerBlock;
    return {op.blocks + static_cast<size_t>(row.index) * op.keep, listed, tail, 0, listed + row.position + 1 - tail};
  }

  /// Where `max_splits` is cut to fit the context, splits are the shortest with or without the cut.
  __device__ __forceinline__ Splits splits(const Row& row) const {
    const int keys = rows_split_alike ? row.first_position + rows : visible(row).end;
    const int length = max(shortest_split, round_up(ceil_div(keys, max_splits), kSplitUnit));
    return {length, ceil_div(keys, length)};
  }

  /// A query's place in [rows][heads].
  __device__ __forceinline__ size_t slot(int kv_head, int row, int head) const {
    return static_cast<size_t>(row) * op.heads + kv_head * group + head;
  }
  __device__ __forceinline__ const float* raw_query(size_t slot) const {
    return op.queries + slot * (op.gated ? 2 : 1) * op.head_size;
  }
  __device__ __forceinline__ const float* gate(size_t slot) const { return op.queries + (2 * slot + 1) * op.head_size; }
  __device__ __forceinline__ ops::Half* prepared_query(int kv_head, int query) const {
    return queries + (static_cast<size_t>(kv_head) * rows * group + query) * op.head_size;
  }

  /// Heads are counted in 32 bits, which is quicker in the tile loops: no card has room for more.
  template <int Size>
  __device__ __forceinline__ size_t cache_offset(int kv_head, int sequence, int position) const {
    const unsigned head = static_cast<unsigned>(kv_head) * op.pages.positions() + op.pages.place(sequence, position);
    return static_cast<size_t>(head) * Size;
  }
};

__device__ __forceinline__ float power_of_two(float exponent) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
  return result;
}

}  // namespace headway::cuda::attention
