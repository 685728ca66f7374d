#pragma once

// The indexer's scores on tensor cores. Block keys are the left side and rows the right, so a lane sums over heads by
// itself. A dot product may take its terms in any order, so both sides are read 16 bytes at a time, with no shuffling.

#include "cuda/sampling/ranking.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda::indexer {

inline constexpr int kScoreWarps = 4;
inline constexpr int kScoreThreads = kScoreWarps * kWarp;
inline constexpr int kTileBlocks = 32;  // what a warp scores at a time
inline constexpr int kTileRows = 32;    // what a thread block scores them for
inline constexpr int kFragmentRows = 8;
inline constexpr int kHeadPieces = ops::kIndexerHead * sizeof(ops::Half) / sizeof(uint4);
static_assert(ops::kPagePositions % (kTileBlocks * ops::kIndexerBlock) == 0, "a tile lies in one page");

/// The rows of each part whose scores are in scratch at one time.
struct Pass {
  ops::SelectBlocks op;
  const ops::Part* parts = nullptr;
  int part_rows = 0;
  int first_row = 0;
  int rows = 0;
  const uint4* queries = nullptr;  // [all rows][heads][kHeadPieces]
  float4* scores = nullptr;        // [parts][rows][row_quads]; blocks that a row does not see are absent
  int row_quads = 0;

  __device__ __forceinline__ size_t batch_row(int part, int row) const { return part * part_rows + first_row + row; }
  __device__ __forceinline__ float4* row_scores(int part, int row) const {
    return scores + static_cast<size_t>(part * rows + row) * row_quads;
  }
};

/// The keys of the blocks that follow in the same page come after it.
__device__ __forceinline__ ops::Half* block_key(const ops::SelectBlocks& op, int sequence, int block) {
  const size_t place = op.pages.place(sequence, block * ops::kIndexerBlock) / ops::kIndexerBlock;
  return op.block_keys + place * ops::kIndexerHead;
}

__device__ __forceinline__ int full_blocks(int position) { return (position + 1) / ops::kIndexerBlock; }

/// A query in shared memory. The padding puts two consecutive ones in different banks.
struct StagedQuery {
  uint4 pieces[kHeadPieces + 4];
};

/// The keys of kTileBlocks blocks. Each four lanes hold four consecutive ones.
class KeyTile {
 public:
  /// `first` is below `end`, and the last block stands in for those after it.
  __device__ __forceinline__ void load(const ops::SelectBlocks& op, int sequence, int first, int end) {
    const auto* tile = reinterpret_cast<const uint4*>(block_key(op, sequence, first));
    const int lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll
    for (int key = 0; key < 4; ++key) {
      const uint4* pieces = tile + min(lane / 4 * 4 + key, end - 1 - first) * kHeadPieces + lane % 4;
#pragma unroll
      for (int i = 0; i < kLanePieces; ++i) pieces_[key][i] = pieces[4 * i];
    }
  }

  /// scores[r][k] += max(0, query of row 2 (lane % 4) + r · this lane's key k), for kFragmentRows rows.
  __device__ __forceinline__ void add_head(const StagedQuery* queries, float (&scores)[2][4]) const {
    const unsigned lane = threadIdx.x % kWarp;
    float products[2][4] = {};
#pragma unroll
    for (int i = 0; i < kLanePieces; ++i) {
      const uint4 query = queries[lane / 4].pieces[lane % 4 + 4 * i];
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        const uint4& even = pieces_[2 * pair][i];
        const uint4& odd = pieces_[2 * pair + 1][i];
        multiply_add(products[pair], {even.x, odd.x, even.y, odd.y}, query.x, query.y);
        multiply_add(products[pair], {even.z, odd.z, even.w, odd.w}, query.z, query.w);
      }
    }
#pragma unroll
    for (int key = 0; key < 4; ++key) {
#pragma unroll
      for (int row = 0; row < 2; ++row) scores[row][key] += fmaxf(products[key / 2][key % 2 * 2 + row], 0.0F);
    }
  }

 private:
  static constexpr int kLanePieces = kHeadPieces / 4;
  uint4 pieces_[4][kLanePieces];
};

/// Copies the queries of `rows` rows to [heads][padded_rows].
__device__ __forceinline__ void stage_queries(const Pass& pass, size_t batch_row, int rows, int padded_rows,
                                              StagedQuery* staged) {
  const unsigned piece = threadIdx.x % kHeadPieces;
  for (int row = static_cast<int>(threadIdx.x / kHeadPieces); row < padded_rows; row += kScoreThreads / kHeadPieces) {
    const size_t first = (batch_row + min(row, rows - 1)) * pass.op.heads;
    for (int head = 0; head < pass.op.heads; ++head) {
      copy_async(&staged[head * padded_rows + row].pieces[piece], pass.queries + (first + head) * kHeadPieces + piece,
                 row < rows);
    }
  }
  commit_copies();
}

/// blockIdx.z picks the part and blockIdx.y kTileRows of its rows, and the warps along x share out the tiles of keys.
__global__ void __launch_bounds__(kScoreThreads, 4) score_blocks(const Pass pass) {
  extern __shared__ StagedQuery staged[];
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int first_row = static_cast<int>(blockIdx.y) * kTileRows;
  const int rows = min(kTileRows, pass.rows - first_row);
  const int part = static_cast<int>(blockIdx.z);
  const int sequence = pass.parts[part].sequence;
  const int step_position = pass.parts[part].position;
  const int position = step_position + pass.first_row + first_row;
  const int end = full_blocks(position + rows - 1);
  if (end <= pass.op.keep || static_cast<int>(blockIdx.x) * kScoreWarps * kTileBlocks >= end) {
    wait_for_inputs();
    return;
  }

  KeyTile keys;
  int first = static_cast<int>(blockIdx.x * kScoreWarps + threadIdx.x / kWarp) * kTileBlocks;
  const bool cached = (first + kTileBlocks) * ops::kIndexerBlock <= step_position;
  if (cached) keys.load(pass.op, sequence, first, end);
  wait_for_inputs();
  const int padded_rows = round_up(rows, kFragmentRows);
  stage_queries(pass, pass.batch_row(part, first_row), rows, padded_rows, staged);
  if (!cached && first < end) keys.load(pass.op, sequence, first, end);
  wait_for_copies<0>();
  __syncthreads();

  while (first < end) {
    const int block = first + lane / 4 * 4;
    for (int fragment = 0; fragment < rows; fragment += kFragmentRows) {
      float scores[2][4] = {};
#pragma unroll 2
      for (int head = 0; head < pass.op.heads; ++head) keys.add_head(staged + head * padded_rows + fragment, scores);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = fragment + lane % 4 * 2 + i;
        const auto seen = [&](int key) { return block + key < full_blocks(position + row) ? scores[i][key] : kAbsent; };
        if (row < rows) pass.row_scores(part, first_row + row)[block / 4] = {seen(0), seen(1), seen(2), seen(3)};
      }
    }
    first += static_cast<int>(gridDim.x) * kScoreWarps * kTileBlocks;
    if (first < end) keys.load(pass.op, sequence, first, end);
  }
}

}  // namespace headway::cuda::indexer
