#pragma once

// Attention with a block for each row, KV head and split: for decode, and for sparse rows that share few keys.
// Each warp scores a quarter of a tile's keys, then sums a quarter of the columns of its values.

#include "cuda/attention/tiles.cuh"

namespace headway::cuda::attention {

inline constexpr int kRowThreads = kWarpQueries * kCopyLanes;
inline constexpr int kRowWarps = kRowThreads / kWarp;
inline constexpr int kRowTile = kRowThreads / kCopyLanes * ops::kIndexerBlock;
static_assert(kSplitUnit % kRowTile == 0);

template <int Size>
struct RowTiles {
  TileRow<Size> keys[kRowTile];
  TileRow<Size> values[kRowTile];
  union {
    TileRow<Size> queries[kWarpQueries];
    float4 scores[kRowTile / 8][kWarp];
  };
};

/// The kIndexerBlock keys of a tile that this thread helps to copy.
struct KeyRun {
  int position = 0;
  int present = 0;
};

/// Gives every warp the scores of all warps.
template <int Keys>
__device__ __forceinline__ Scores<kRowTile> share_scores(const Scores<Keys>& own, float4 (*shared)[kWarp]) {
  const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
  for (int i = 0; i < Keys / 8; ++i) {
    shared[threadIdx.x / kWarp * (Keys / 8) + i][lane] = {own.values[i][0], own.values[i][1], own.values[i][2],
                                                          own.values[i][3]};
  }
  __syncthreads();
  Scores<kRowTile> all;
#pragma unroll
  for (int i = 0; i < kRowTile / 8; ++i) {
    const float4 fragment = shared[i][lane];
    memcpy(all.values[i], &fragment, sizeof fragment);
  }
  return all;
}

/// Follows `prepare`, so the lists of blocks and the keys of earlier steps may be read ahead of the wait.
template <int Size>
__global__ void __launch_bounds__(kRowThreads, 3) attend_by_row(const Work work) {
  extern __shared__ uint4 shared[];
  auto& tiles = *reinterpret_cast<RowTiles<Size>*>(shared);
  const int row = static_cast<int>(blockIdx.x);
  const int kv_head = static_cast<int>(blockIdx.y);
  const int split = static_cast<int>(blockIdx.z);
  const int warp = static_cast<int>(threadIdx.x / kWarp);

  const int first_position = work.step->position;
  const Splits splits = work.splits(row, first_position);
  if (split >= splits.count || (work.masks != nullptr && first_position + row < kMaskedReach)) {
    wait_for_inputs();
    return;
  }
  const Visible visible = work.visible(row, first_position + row);
  const int begin = split * splits.length;
  const int end = min(begin + splits.length, visible.count);

  const int run_start = static_cast<int>(threadIdx.x / kCopyLanes) * ops::kIndexerBlock;
  const auto locate = [&](int tile) {
    const int key = tile + run_start;
    return KeyRun{key < end ? visible.position(key) : 0, end - key};
  };
  const auto request = [&](TileRow<Size>* tile, const ops::Half* cache, KeyRun run) {
    copy_heads<ops::kIndexerBlock>(tile + run_start, cache + work.cache_offset(kv_head, run.position), run.present);
    commit_copies();
  };
  const KeyRun first_run = locate(begin);
  const auto request_first = [&] {
    request(tiles.keys, work.op.key_cache, first_run);
    request(tiles.values, work.op.value_cache, first_run);
  };

  const bool cached = first_run.position + ops::kIndexerBlock <= first_position;
  if (cached) request_first();
  const auto destination = [&](int half) {
    const int head = static_cast<int>(threadIdx.x % kWarp / 4) + 8 * half;
    return head < work.group ? Destination::of(work, work.slot(kv_head, row, head), split, splits) : Destination{};
  };
  wait_for_inputs();
  copy_tile<1>(tiles.queries, work.prepared_query(kv_head, row * work.group), work.group);
  if (!cached) request_first();
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  const Queries<Size> queries(tiles.queries);

  constexpr int kWarpKeys = kRowTile / kRowWarps;
  WeightedSum<Size, Size / kRowWarps> sum(warp * (Size / kRowWarps));
  for (int tile = begin; tile < end; tile += kRowTile) {
    const bool more = tile + kRowTile < end;
    const KeyRun next = locate(tile + kRowTile);
    wait_for_copies<1>();
    __syncthreads();
    Scores<kWarpKeys> own = queries.template score<kWarpKeys>(tiles.keys + warp * kWarpKeys);
    own.hide([&](int /*half*/, int key) { return tile + warp * kWarpKeys + key >= end; });
    wait_for_copies<0>();
    const Scores<kRowTile> scores = share_scores(own, tiles.scores);  // its barrier also swaps keys for values
    if (more) request(tiles.keys, work.op.key_cache, next);
    sum.add(scores, tiles.values);
    if (!more) break;
    __syncthreads();
    request(tiles.values, work.op.value_cache, next);
  }
  sum.store({destination(0), destination(1)});
}

}  // namespace headway::cuda::attention
