#pragma once

// Attention with a block for each row, KV head and split: for decode, and for sparse rows that share few keys.
// Each warp scores 16 of a tile's keys over one slice, then sums a quarter of the columns of its values.

#include "cuda/attention/cache_reads.cuh"
#include "cuda/attention/tiles.cuh"

namespace headway::cuda::attention {

inline constexpr int kRowWarps = 4;
inline constexpr int kRowThreads = kRowWarps * kWarp;
inline constexpr int kRowWarpKeys = 16;

template <int Size>
struct RowTiles {
  static constexpr int kKeys = kRowWarps / kSlices<Size> * kRowWarpKeys;
  static_assert(kKeys == kRowThreads / kCopyLanes<Size> * ops::kIndexerBlock && kSplitUnit % kKeys == 0);

  TileRow<Size> keys[kKeys];
  TileRow<Size> values[kKeys];
  union {
    TileRow<Size> queries[kWarpQueries];
    float4 scores[kSlices<Size>][kKeys / 8][kWarp];
  };

  /// Gives every warp the scores of all warps.
  __device__ __forceinline__ Scores<kKeys> share(const Scores<kRowWarpKeys>& own, int slice, int first_key) {
    own.store(scores[slice] + first_key / 8);
    __syncthreads();
    auto all = Scores<kKeys>::load(scores[0]);
#pragma unroll
    for (int other = 1; other < kSlices<Size>; ++other) all.add(Scores<kKeys>::load(scores[other]));
    return all;
  }
};

/// The kIndexerBlock keys of a tile that this thread helps to copy.
struct KeyRun {
  int position = 0;
  size_t offset = 0;  // in the caches
  Present present;
};

/// Follows `prepare`, so the lists of blocks and the keys of earlier steps may be read ahead of the wait. Scales
/// may not: they would leave in L1 a line that `prepare` has yet to add to.
template <int Size, bool AnyFormat>
__global__ void __launch_bounds__(kRowThreads, kSlices<Size> == 1 ? 3 : 2) attend_by_row(const Work work) {
  extern __shared__ uint4 shared[];
  auto& tiles = *reinterpret_cast<RowTiles<Size>*>(shared);
  constexpr int kKeys = RowTiles<Size>::kKeys;
  const Row row = work.row(static_cast<int>(blockIdx.x));
  const int kv_head = static_cast<int>(blockIdx.y);
  const int split = static_cast<int>(blockIdx.z);
  const int warp = static_cast<int>(threadIdx.x / kWarp);

  const Splits splits = work.splits(row);
  if (split >= splits.count || (work.masks != nullptr && row.position < kMaskedReach)) {
    wait_for_inputs();
    return;
  }
  const Visible visible = work.visible(row);
  const int begin = split * splits.length;
  const int end = min(begin + splits.length, visible.end);
  const Present seen{visible.first, end};

  const int run_start = static_cast<int>(threadIdx.x / kCopyLanes<Size>) * ops::kIndexerBlock;
  const auto locate = [&](int tile) {
    const int key = tile + run_start;
    const int position = key < end ? visible.position(key) : 0;
    return KeyRun{position, work.cache_offset<Size>(kv_head, row.sequence, position), seen.counted_from(key)};
  };
  const auto request = [&](TileRow<Size>* tile, const ops::Cache& cache, KeyRun run) {
    request_heads<ops::kIndexerBlock, Size, AnyFormat>(tile + run_start, cache, run.offset, run.present);
    commit_copies();
  };
  const KeyRun first_run = locate(begin);
  const auto request_first = [&] {
    request(tiles.keys, work.op.key_cache, first_run);
    request(tiles.values, work.op.value_cache, first_run);
  };

  const bool cached =
      !AnyFormat && (first_run.position + ops::kIndexerBlock <= row.first_position || work.op.keys == nullptr);
  if (cached) request_first();
  const auto destination = [&](int half) {
    const int head = static_cast<int>(threadIdx.x % kWarp / 4) + 8 * half;
    return head < work.group ? Destination::of(work, work.slot(kv_head, row.index, head), split, splits)
                             : Destination{};
  };
  wait_for_inputs();
  copy_tile<kWarpQueries, kRowThreads, Size>(tiles.queries, work.prepared_query(kv_head, row.index * work.group),
                                             {0, work.group});
  if (!cached) request_first();
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  const int slice = warp % kSlices<Size>;
  const int first_key = warp / kSlices<Size> * kRowWarpKeys;
  const Queries<Size> queries(tiles.queries, slice);

  WeightedSum<Size, Size / kRowWarps> sum(warp * (Size / kRowWarps));
  for (int tile = begin; tile < end; tile += kKeys) {
    const bool more = tile + kKeys < end;
    const KeyRun next = locate(tile + kKeys);
    wait_for_copies<1>();
    if constexpr (AnyFormat) widen_heads<ops::kIndexerBlock, Size>(tiles.keys + run_start, work.op.key_cache);
    __syncthreads();
    auto own = queries.template score<kRowWarpKeys>(tiles.keys + first_key);
    own.hide([&](int /*half*/, int key) { return !seen.has(tile + first_key + key); });
    wait_for_copies<0>();
    if constexpr (AnyFormat) widen_heads<ops::kIndexerBlock, Size>(tiles.values + run_start, work.op.value_cache);
    const Scores<kKeys> scores = tiles.share(own, slice, first_key);  // its barrier also swaps keys for values
    if (more) request(tiles.keys, work.op.key_cache, next);
    sum.add(scores, work.binary_scale, tiles.values);
    if (!more) break;
    __syncthreads();
    request(tiles.values, work.op.value_cache, next);
  }
  sum.store({destination(0), destination(1)});
}

}  // namespace headway::cuda::attention
