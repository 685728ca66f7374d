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

/// A block for each KV head, kChunkQueries of its queries, and split.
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
  wait_for_inputs();
  if (split >= splits.count || block_query >= end_query) return;
  const auto row_of = [&](int query) { return min(query, end_query - 1) / work.group; };
  const int begin = split * splits.length;
  const int end = min(begin + splits.length, first_position + row_of(end_query) + 1);

  constexpr int kTeams = kChunkThreads / kCopyLanes;
  copy_tile<kChunkQueries / kTeams>(tiles.queries, work.prepared_query(kv_head, block_query), end_query - block_query);
  commit_copies();
  wait_for_copies<0>();
  __syncthreads();
  const Queries<Size> queries(tiles.queries + warp * kWarpQueries);
  __syncthreads();

  const auto request = [&](int tile) {
    if (tile >= end) return;
    auto& stage = tiles.stages[tile / kKeys % 2];
    copy_tile<kKeys / kTeams>(stage.keys, work.op.key_cache + work.cache_offset(kv_head, tile), end - tile);
    copy_tile<kKeys / kTeams>(stage.values, work.op.value_cache + work.cache_offset(kv_head, tile), end - tile);
    commit_copies();
  };

  const int first_query = block_query + warp * kWarpQueries;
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

  const auto destination = [&](int half) {
    const int query = lane_query + 8 * half;
    const size_t slot = work.slot(kv_head, lane_rows[half], query - lane_rows[half] * work.group);
    return query < end_query ? Destination::of(work, slot, split, splits) : Destination{};
  };
  sum.store({destination(0), destination(1)});
}

}  // namespace headway::cuda::attention
