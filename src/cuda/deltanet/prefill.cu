// The part of chunks.cuh that goes from chunk to chunk. A warp keeps a strip of a head's value columns in registers and
// works on transposes, so it needs nothing from any other warp.

#include "cuda/deltanet/chunks.cuh"
#include "cuda/deltanet/phases.h"

namespace headway::cuda::deltanet {
namespace {

constexpr int kWarps = warp_group::kWarps;
constexpr int kThreads = kWarps * kWarp;
constexpr int kStages = 2;

/// One chunk in shared memory.
struct alignas(warp_group::kTileAlignment) Stage {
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

/// Takes the state through a chunk, and returns the outputs. `errors` comes in as the values. The state is left to
/// be finished, and `meanwhile` is called during the longest products.
template <class Function>
__device__ __forceinline__ Strip<kChunkRows> advance(Strip<kHead>& state, Strip<kChunkRows> errors, const Stage& stage,
                                                     Function meanwhile) {
  const ChunkWeights& weights = stage.weights;
  Strip<kChunkRows> recalled;
  Strip<kChunkRows> out;
  // Or the compiler clears the second strip only once the first product has started, and waits for that to end.
  recalled.finish();
  out.finish();
  const SplitStrip<kHead> before = state.split();
  recalled.add_transposed(before, stage.vectors.keys);
  out.add_transposed(before, stage.vectors.queries);
  meanwhile();
  state.each([&](float& value, int, int) { value *= weights.since_start[kChunkRows - 1]; });
  recalled.finish<1>();
  recalled.each([&](float& value, int, int row) { value *= weights.since_start[row]; });
  errors.subtract(recalled);

  Strip<kChunkRows> updates;
  updates.add_transposed(errors.split(), weights.solver);
  out.finish<1>();
  out.each([&](float& value, int, int row) { value *= weights.since_start[row]; });
  updates.finish();
  out.add_transposed(updates.split(), weights.attention);

  updates.each([&](float& value, int, int row) { value *= weights.until_end[row]; });
  state.add_product(updates.split(), stage.vectors.keys);
  out.finish<1>();
  return out;
}

/// Block (x, y) takes slice x of value head y.
__global__ void __launch_bounds__(kThreads, 1)
    scan_chunks(const __grid_constant__ ops::DeltaNet op, const ops::Step* step, const Chunks chunks) {
  extern __shared__ __align__(warp_group::kTileAlignment) uint4 scan_memory[];
  auto* const stages = reinterpret_cast<Stage*>(scan_memory);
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

  // Calls `function` with each of a strip's values that is in a row of the pass, and its place in the output.
  const auto each_output = [&](Strip<kChunkRows>& strip, int chunk, auto function) {
    float* const out = op.out + static_cast<size_t>(chunk) * kChunkRows * pitch + head * kHead + first_column;
    strip.each([&](float& value, int column, int row) {
      if (row < chunks.rows - chunk * kChunkRows) function(value, out[row * pitch + column]);
    });
  };
  Strip<kChunkRows> values;
  const auto request = [&](int chunk) {
    if (chunk == chunks.count) return;
    fetch(chunk);
    values = {};
    each_output(values, chunk, [](float& value, float stored) { value = stored; });
  };
  request(0);
#pragma unroll 1
  for (int chunk = 0; chunk < chunks.count; ++chunk) {
    wait_for_copies<0>();
    warp_group::publish();
    __syncthreads();
    Strip<kChunkRows> out = advance(state, values, stages[chunk % kStages], [&] { request(chunk + 1); });
    each_output(out, chunk, [](float value, float& stored) { stored = value * kQueryScale; });
    state.finish();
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
