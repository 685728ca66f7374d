#pragma once

// DeltaNet a chunk of rows at a time. Within a chunk that starts from state S, let γ_i be the product of the decays up
// to row i, and D_ij = γ_i / γ_j for j ≤ i, else 0. With the rows' vectors stacked as Q, K and V:
//
//   T = (I + β ⊙ D ⊙ K Kᵀ below the diagonal)⁻¹ diag(β)
//   U = T (V − γ ⊙ K S)
//   out = γ ⊙ Q S + (D ⊙ Q Kᵀ) U
//   S ← γ_last S + Kᵀ (D_last ⊙ U)
//
// Only the last three lines need S, so the rest is prepared for all chunks at once. γ and D are built up by
// multiplying and never by dividing, so no decay is too strong.

#include "cuda/deltanet/common.cuh"
#include "cuda/deltanet/split.cuh"

namespace headway::cuda::deltanet {

inline constexpr int kChunkRows = kWarp;

template <int Columns>
using ChunkMatrix = SplitMatrix<kChunkRows, Columns>;

/// For a chunk and a key head. The vectors have unit length, and are zero past the last row.
struct ChunkKeys {
  ChunkMatrix<kHead> queries;
  ChunkMatrix<kHead> keys;
};

/// For a chunk and a value head.
struct ChunkWeights {
  ChunkMatrix<kChunkRows> solver;     // T
  ChunkMatrix<kChunkRows> attention;  // D ⊙ Q Kᵀ
  float since_start[kChunkRows];      // γ
  float until_end[kChunkRows];        // D_last
};

/// V lies in the op's output, until each value is replaced by its result.
struct Chunks {
  ChunkKeys* keys;        // [count][key_heads]
  ChunkWeights* weights;  // [count][value_heads]
  int count;
  int rows;
};

/// Also stores the history.
Chunks prepare_chunks(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op);

}  // namespace headway::cuda::deltanet
