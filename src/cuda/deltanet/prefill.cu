// The part of chunks.cuh that goes from chunk to chunk. A warp keeps a strip of a head's value columns in registers and
// works on transposes, so it needs nothing from any other warp.

#include "cuda/deltanet/chunks.cuh"
#include "cuda/deltanet/phases.h"

namespace headway::cuda::deltanet {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kStages = 2;

/// One chunk in shared memory.
struct Stage {
  ChunkKeys vectors;
  ChunkWeights weights;
};

template <class T>
__device__ __forceinline__ void fetch_whole(T& to, const T& from) {
  constexpr int kPieces = sizeof(T) / sizeof(uint4);
#pragma unroll
  for (int first = 0; first < kPieces; first += kThreads) {
    const unsigned i = first + threadIdx.x % kThreads;
    if (i < kPieces) copy_async(reinterpret_cast<uint4*>(&to) + i, reinterpret_cast<const uint4*>(&from) + i);
  }
}

/// Takes the state through a chunk, and returns the outputs. `errors` comes in as the values.
__device__ __forceinline__ Strip<kChunkRows> advance(Strip<kHead>& state, Strip<kChunkRows> errors,
                                                     const Stage& stage) {
  const ChunkWeights& weights = stage.weights;
  Strip<kChunkRows> recalled;
  Strip<kChunkRows> out;
  recalled.add_transposed(state, stage.vectors.keys);
  out.add_transposed(state, stage.vectors.queries);
  recalled.each([&](float& value, int, int row) { value *= weights.since_start[row]; });
  errors.subtract(recalled);
  out.each([&](float& value, int, int row) { value *= weights.since_start[row]; });

  Strip<kChunkRows> updates;
  updates.add_transposed(errors, weights.solver);
  out.add_transposed(updates, weights.attention);

  updates.each([&](float& value, int, int row) { value *= weights.until_end[row]; });
  state.each([&](float& value, int, int) { value *= weights.since_start[kChunkRows - 1]; });
  state.add_product(updates, stage.vectors.keys);
  return out;
}

/// Block (x, y) takes slice x of value head y.
__global__ void __launch_bounds__(kThreads, 1)
    scan_chunks(const __grid_constant__ ops::DeltaNet op, const ops::Step* step, const Chunks chunks) {
  extern __shared__ Stage stages[];
  const int head = blockIdx.y;
  const int key_head = head % op.key_heads;
  const int first_column = (blockIdx.x * kWarps + threadIdx.x / kWarp) * kStripRows;
  const int pitch = op.value_heads * kHead;
  const auto fetch = [&](int chunk) {
    fetch_whole(stages[chunk % kStages].vectors, chunks.keys[chunk * op.key_heads + key_head]);
    fetch_whole(stages[chunk % kStages].weights, chunks.weights[chunk * op.value_heads + head]);
    commit_copies();
  };

  const int sequence = step->parts[0].sequence;
  const auto stored = [&](int column, int key) -> float& {
    return state_at(op, sequence, head, first_column + column, key);
  };
  Strip<kHead> state;
  if (step->parts[0].position > 0) state.each([&](float& value, int column, int key) { value = stored(column, key); });
  wait_for_inputs();

  fetch(0);
#pragma unroll 1
  for (int chunk = 0; chunk < chunks.count; ++chunk) {
    float* const out = op.out + static_cast<size_t>(chunk) * kChunkRows * pitch + head * kHead + first_column;
    const int rows = chunks.rows - chunk * kChunkRows;
    Strip<kChunkRows> values;
    values.each([&](float& value, int column, int row) {
      if (row < rows) value = out[row * pitch + column];
    });
    wait_for_copies<0>();
    __syncthreads();
    if (chunk + 1 < chunks.count) fetch(chunk + 1);
    advance(state, values, stages[chunk % kStages]).each([&](float value, int column, int row) {
      if (row < rows) out[row * pitch + column] = value * kQueryScale;
    });
  }
  state.each([&](float value, int column, int key) { stored(column, key) = value; });
}

}  // namespace

void prefill(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op) {
  const Chunks chunks = prepare_chunks(launcher, step, rows, op);
  const Grid grid{dim3(kHead / (kWarps * kStripRows), op.value_heads), dim3(kThreads), kStages * sizeof(Stage)};
  queue(launcher, scan_chunks, grid, op, step, chunks);
}

}  // namespace headway::cuda::deltanet
