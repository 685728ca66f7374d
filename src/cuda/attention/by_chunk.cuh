#pragma once

// Attention for prefill, where the queries of neighbouring rows share each tile of keys. A warp has one slice of 16
// queries.

#include <type_traits>

#include "cuda/attention/cache_reads.cuh"
#include "cuda/attention/tiles.cuh"

namespace headway::cuda::attention {

inline constexpr int kChunkWarps = 8;
inline constexpr int kChunkThreads = kChunkWarps * kWarp;

template <int Size>
inline constexpr int kChunkQueries = kChunkWarps / kSlices<Size> * kWarpQueries;

/// Whether warp groups take such heads. The widest leave them too few registers.
HEADWAY_PORTABLE constexpr bool suits_groups(int size) { return size <= 256; }

template <int Size>
union WarpTiles {
  // Wide heads leave few registers for scores, and little shared memory.
  static constexpr int kKeys = Size > 128 ? 32 / kSlices<Size> : 64;
  static constexpr int kWarpsTogether = 1;

  struct {
    TileRow<Size> keys[kKeys];
    TileRow<Size> values[kKeys];
  } stages[2];
  TileRow<Size> queries[kChunkQueries<Size>];

  /// For the whole block, once the queries have arrived. `first` is that of the warps that work together.
  __device__ __forceinline__ Queries<Size> take_queries(int first, int slice) const {
    __syncthreads();
    const Queries<Size> own(queries + first, slice);
    __syncthreads();
    return own;
  }
};

template <int Size>
struct GroupTiles {
  static constexpr int kKeys = 64;
  static constexpr int kWarpsTogether = warp_group::kWarps;

  struct {
    warp_group::Tile<kKeys, Size> keys;
    warp_group::Tile<kKeys, Size> values;
  } stages[2];
  warp_group::Tile<kChunkQueries<Size>, Size> queries;

  __device__ __forceinline__ GroupQueries<kChunkQueries<Size>, Size> take_queries(unsigned first, int /*slice*/) const {
    return {queries, first};
  }
};

template <int Size>
size_t chunk_shared_bytes(const Card& card) {
  return card.has_warp_groups && suits_groups(Size) ? sizeof(GroupTiles<Size>) : sizeof(WarpTiles<Size>);
}

/// Gives the two warps that hold the slices of some queries the sum of their scores. A barrier of the whole block comes
/// between one call and the next.
template <int Keys>
__device__ __forceinline__ void join_slices(Scores<Keys>& scores, int warp) {
  __shared__ float4 shared[kChunkWarps][Keys / 8][kWarp];
  scores.store(shared[warp]);
  asm volatile("bar.sync %0, %1;" ::"r"(1 + warp / 2), "n"(2 * kWarp) : "memory");  // barrier 0 is the whole block's
  scores.add(Scores<Keys>::load(shared[warp ^ 1]));
}

/// A block for each KV head, kChunkQueries of its queries, and split.
template <int Size, bool AnyFormat>
__global__ void __launch_bounds__(kChunkThreads) attend_by_chunk(const Work work) {
  extern __shared__ __align__(warp_group::kTileAlignment) uint4 chunk_memory[];
  using Tiles = std::conditional_t<warp_group::kExists && suits_groups(Size), GroupTiles<Size>, WarpTiles<Size>>;
  auto& tiles = *reinterpret_cast<Tiles*>(chunk_memory);
  constexpr int kKeys = Tiles::kKeys;
  const int kv_head = static_cast<int>(blockIdx.x);
  const int block_query = static_cast<int>(gridDim.y - 1 - blockIdx.y) * kChunkQueries<Size>;  // the longest go first
  const int split = static_cast<int>(blockIdx.z);
  const int warp = alike(static_cast<int>(threadIdx.x / kWarp));

  const Row first_row = work.row(0);
  const int first_position = first_row.position;
  const int rows = work.masks != nullptr ? min(work.rows, kMaskedReach - first_position) : work.rows;
  const int end_query = min(block_query + kChunkQueries<Size>, rows * work.group);
  const Splits splits = work.splits(first_row);
  wait_for_inputs();
  if (split >= splits.count || block_query >= end_query) return;
  const auto row_of = [&](int query) { return min(query, end_query - 1) / work.group; };
  const int earliest_seen = work.earliest_seen(first_position + row_of(block_query));
  const int begin = max(split * splits.length, earliest_seen / kKeys * kKeys);
  const int end = min((split + 1) * splits.length, first_position + row_of(end_query) + 1);

  copy_tile<kChunkQueries<Size>, kChunkThreads, Size>(tiles.queries, work.prepared_query(kv_head, block_query),
                                                      {0, end_query - block_query});
  commit_copies();
  wait_for_copies<0>();
  const int slice = warp % kSlices<Size>;
  const int warp_query = warp / kSlices<Size> * kWarpQueries;
  constexpr int kTogether = Tiles::kWarpsTogether * kWarpQueries;
  const int first_together = warp_query / kTogether * kTogether;
  const auto queries = tiles.take_queries(first_together, slice);

  using Share = TeamShare<kKeys, kChunkThreads, Size>;
  const auto request = [&](int tile) {
    if (tile >= end) return;
    auto& stage = tiles.stages[tile / kKeys % 2];
    const size_t offset = work.cache_offset<Size>(kv_head, first_row.sequence, tile);
    const Present present = Present{earliest_seen, end}.counted_from(tile);
    const size_t source = offset + Share::source(present);
    const Present own = present.counted_from(Share::first());
    request_heads<Share::kRows, Size, AnyFormat>(heads_from(stage.keys, Share::first()), work.op.key_cache, source,
                                                 own);
    request_heads<Share::kRows, Size, AnyFormat>(heads_from(stage.values, Share::first()), work.op.value_cache, source,
                                                 own);
    commit_copies();
  };

  const int first_query = block_query + warp_query;
  const int lane_query = first_query + static_cast<int>(threadIdx.x % kWarp / 4);
  const int lane_rows[2] = {row_of(lane_query), row_of(lane_query + 8)};
  const int earliest = first_position + row_of(block_query + first_together);
  const int latest = first_position + row_of(block_query + first_together + kTogether - 1);
  WeightedSum<Size, kSliceWidth<Size>> sum(slice * kSliceWidth<Size>);
  request(begin);
  for (int tile = begin; tile < end; tile += kKeys) {
    wait_for_copies<0>();
    if constexpr (AnyFormat) {
      auto& arrived = tiles.stages[tile / kKeys % 2];
      widen_heads<Share::kRows, Size>(heads_from(arrived.keys, Share::first()), work.op.key_cache);
      widen_heads<Share::kRows, Size>(heads_from(arrived.values, Share::first()), work.op.value_cache);
    }
    if constexpr (Tiles::kWarpsTogether > 1) warp_group::publish();
    __syncthreads();
    request(tile + kKeys);
    if (tile > latest || earliest - (tile + kKeys - 1) >= work.reach) continue;

    const int block = tile / ops::kIndexerBlock;
    std::uint32_t masks[2] = {};
    if (work.masks != nullptr) {
      for (int half = 0; half < 2; ++half) masks[half] = work.masks[lane_rows[half] * kMaskWords + block / kMaskBits];
    }
    const auto& stage = tiles.stages[tile / kKeys % 2];
    Scores<kKeys> scores = queries.template score<kKeys>(stage.keys);
    static_assert(kSlices<Size> <= 2);
    if constexpr (kSlices<Size> == 2) join_slices(scores, warp);
    if (work.masks != nullptr) {
      scores.hide(
          [&](int half, int key) { return (masks[half] >> block % kMaskBits >> key / ops::kIndexerBlock & 1U) == 0; });
    }
    if (tile + kKeys - 1 > earliest || latest - tile >= work.reach) {
      scores.hide([&](int half, int key) {
        // A key that comes after the row wraps round to a great distance.
        return static_cast<unsigned>(first_position + lane_rows[half] - tile - key) >=
               static_cast<unsigned>(work.reach);
      });
    }
    sum.add(scores, work.binary_scale, stage.values);
  }

  const auto destination = [&](int half) {
    const int query = lane_query + 8 * half;
    const size_t slot = work.slot(kv_head, lane_rows[half], query - lane_rows[half] * work.group);
    return query < end_query ? Destination::of(work, slot, split, splits) : Destination{};
  };
  sum.store({destination(0), destination(1)});
}

}  // namespace headway::cuda::attention
