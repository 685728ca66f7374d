#pragma once

// Attention for prefill, where the queries of neighbouring rows share each tile of keys. A warp has its own 16 queries.

#include "cuda/attention/tiles.cuh"

namespace headway::cuda::attention {

inline constexpr int kChunkWarps = 8;
inline constexpr int kChunkThreads = kChunkWarps * kWarp;
inline constexpr int kChunkQueries = kChunkWarps * kWarpQueries;

template <int Size>
union ChunkTiles {
  static constexpr int kKeys = Size > 128 ? 32 : 64;  // wide heads leave few registers for scores

  struct Stage {
    TileRow<Size> keys[kKeys];
    TileRow<Size> values[kKeys];
  };

  Stage stages[2];
  TileRow<Size> queries[kChunkQueries];
};

/// A block for each KV head, kChunkQueries of its queries, and split. It follows `append`, so the op's inputs may be
/// read ahead of the wait.
template <int Size>
__global__ void __launch_bounds__(kChunkThreads) attend_by_chunk(const Work work) {
  extern __shared__ uint4 shared[];
  auto& tiles = *reinterpret_cast<ChunkTiles<Size>*>(shared);
  constexpr int kKeys = ChunkTiles<Size>::kKeys;
  const int kv_head = static_cast<int>(blockIdx.x);
  const int block_query = static_cast<int>(gridDim.y - 1 - blockIdx.y) * kChunkQueries;  // the longest go first
  const int split = static_cast<int>(blockIdx.z);
  const int warp = static_cast<int>(threadIdx.x / kWarp);

  const int first_position = work.step->position;
  const int rows = work.masks != nullptr ? min(work.rows, kMaskedReach - first_position) : work.rows;
  const int end_query = min(block_query + kChunkQueries, rows * work.group);
  const Splits splits = work.splits(0, first_position);
  if (split >= splits.count || block_query >= end_query) {
    wait_for_inputs();
    return;
  }
  const auto row_of = [&](int query) { return min(query, end_query - 1) / work.group; };
  const int begin = split * splits.length;
  const int end = min(begin + splits.length, first_position + row_of(end_query) + 1);

  const int first_query = block_query + warp * kWarpQueries;
  TileRow<Size>* staged = tiles.queries + warp * kWarpQueries;
  const Rotor<Size> rotor(work.op.query_norm, work.op.rope);
#pragma unroll 1
  for (int i = 0; i < kWarpQueries; i += kStagedQueries) {
    stage_queries(work, rotor, first_position, kv_head, first_query + i, end_query, staged + i);
  }
  __syncwarp();
  const Queries<Size> queries(staged);
  wait_for_inputs();
  __syncthreads();

  const auto request = [&](int tile) {
    if (tile >= end) return;
    constexpr int kRun = kKeys * kCopyLanes / kChunkThreads;
    const int run_start = static_cast<int>(threadIdx.x / kCopyLanes) * kRun;
    const size_t offset = work.cache_offset(kv_head, min(tile + run_start, end - 1));
    auto& stage = tiles.stages[tile / kKeys % 2];
    copy_heads<kRun>(stage.keys + run_start, work.op.key_cache + offset, end - tile - run_start);
    copy_heads<kRun>(stage.values + run_start, work.op.value_cache + offset, end - tile - run_start);
    commit_copies();
  };

  const int lane_query = first_query + static_cast<int>(threadIdx.x % kWarp / 4);
  const int lane_rows[2] = {row_of(lane_query), row_of(lane_query + 8)};
  const int earliest = first_position + row_of(first_query);
  const int latest = first_position + row_of(first_query + kWarpQueries - 1);
  WeightedSum<Size, Size> sum(0);
  request(begin);
  for (int tile = begin; tile < end; tile += kKeys) {
    wait_for_copies<0>();
    __syncthreads();
    request(tile + kKeys);
    if (tile > latest) continue;

    const int block = tile / ops::kIndexerBlock;
    std::uint32_t masks[2] = {};
    if (work.masks != nullptr) {
      for (int half = 0; half < 2; ++half) masks[half] = work.masks[lane_rows[half] * kMaskWords + block / kMaskBits];
    }
    const auto& stage = tiles.stages[tile / kKeys % 2];
    Scores<kKeys> scores = queries.template score<kKeys>(stage.keys);
    if (work.masks != nullptr) {
      scores.hide(
          [&](int half, int key) { return (masks[half] >> block % kMaskBits >> key / ops::kIndexerBlock & 1U) == 0; });
    }
    if (tile + kKeys - 1 > earliest) {
      scores.hide([&](int half, int key) { return tile + key > first_position + lane_rows[half]; });
    }
    sum.add(scores, stage.values);
  }
  sum.store(work, kv_head, first_query, end_query, split, splits.count);
}

}  // namespace headway::cuda::attention
