#pragma once

// A block multiplies a tile of rows by up to 128 rows of one matrix. Its warps share the inputs and divide the weights.
// The weights are the left operand, so that an expert with few rows wastes little.

#include "cuda/codebooks.cuh"
#include "cuda/prefill/product.cuh"
#include "cuda/prefill/weight_stream.cuh"
#include "cuda/warp_group.cuh"

namespace headway::cuda::prefill {

inline constexpr int kTileWarps = 4;
inline constexpr int kTileThreads = kTileWarps * kWarp;
inline constexpr int kRowChunks = kStepColumns * sizeof(__half) / kChunk;

struct TiledTarget : Target {
  Staging staging;
  int warps = 0;  // that have weights
  int tiles = 0;
};

/// Block (x, y, z) takes tile y of the targets' tiles, part z mod `parts` of the steps, and tile x of band z / `parts`
/// of the rows. The blocks of a band run together, and so share their reads through the cache.
struct Job {
  TiledTarget targets[ops::kMaxProjections];
  RoundedRows input;
  Grouping grouping;
  int parts = 1;
  int part_steps = 0;  // a whole number of blocks
};

/// A step of a tile's rows, in two halves, as warp_group.cuh wants them. Neither copies nor reads then meet in a bank.
template <int Rows>
struct StepInputs {
  static constexpr int kHalf = kRowChunks / 2;
  uint4 chunks[Rows * kRowChunks];

  __device__ __forceinline__ static unsigned place(unsigned row, unsigned chunk) {
    return (chunk / kHalf * Rows + row) * kHalf + (chunk ^ row) % kHalf;
  }
};

/// The start of a block's shared memory. The format's codebook follows, and then the warps' weights.
template <int Rows>
struct InputTile {
  static constexpr int kRowsAtOnce = kTileThreads / kRowChunks;

  StepInputs<Rows> steps[2];
  unsigned sources[kRowsAtOnce][Rows / kRowsAtOnce];  // the input row of each, in the order that threads read them
  float scales[Rows];

  __device__ __forceinline__ unsigned& source(unsigned row) { return sources[row % kRowsAtOnce][row / kRowsAtOnce]; }

  __device__ __forceinline__ void fetch(const RoundedRows& input, int rows, int step) {
    const unsigned first = threadIdx.x / kRowChunks;
    const unsigned chunk = threadIdx.x % kRowChunks;
    const uint4* from = reinterpret_cast<const uint4*>(input.values) + (step * kRowChunks + chunk);
    const unsigned to = shared_address(steps[step & 1].chunks + StepInputs<Rows>::place(first, chunk));
    unsigned own_sources[Rows / kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < Rows / kRowsAtOnce; ++i) own_sources[i] = sources[first][i];
#pragma unroll
    for (int i = 0; i < Rows / kRowsAtOnce; ++i) {
      copy_row_chunk(i * kRowsAtOnce, rows - first, to + i * kTileThreads / 2 * kChunk, from, own_sources[i],
                     input.width * sizeof(__half));
    }
  }
};

/// A warp's sums. Lane (g, t) has outputs 4g to 4g + 3, for rows 2t and 2t + 1 of every eight.
template <int Rows>
struct TileSums {
  float sums[2][Rows / 8][4] = {};

  /// The rows that are multiplied or skipped together. More of them keep the tensor cores busier, but waste more.
  static constexpr int kEights = warp_group::kExists ? std::min(Rows / 8, 8) : Rows >= 128 ? 4 : 2;

  __device__ __forceinline__ void add(const StepWeights& weights, const StepInputs<Rows>& inputs, int rows) {
#pragma unroll
    for (int first = 0; first < Rows / 8; first += kEights) {
      if (first > 0 && first * 8 >= rows) break;
      if constexpr (warp_group::kExists) {
        add_together(weights, inputs, first);
      } else {
        add_alone(weights, inputs, first);
      }
    }
  }

  /// Calls `function` with each half of the warp's outputs, and their left operand for two pairs of each group.
  template <class Function>
  __device__ __forceinline__ static void with_operands(const StepWeights& weights, int pair, Function function) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto& upper = weights[2 * i];
      const auto& lower = weights[2 * i + 1];
      const std::uint32_t left[4] = {upper[pair], lower[pair], upper[pair + 1], lower[pair + 1]};
      function(i, left);
    }
  }

  __device__ __forceinline__ void add_together(const StepWeights& weights, const StepInputs<Rows>& inputs, int first) {
    const std::uint64_t start = warp_group::describe(&inputs);
    const auto pin = [&] {
      for (auto& half : sums) warp_group::pin<kEights>(half + first);
    };
    pin();
    warp_group::begin();
#pragma unroll
    for (int pair = 0; pair < kRowChunks; pair += 2) {
      with_operands(weights, pair, [&](int half, const auto& left) {
        warp_group::multiply_add<kEights>(sums[half] + first, left, start + StepInputs<Rows>::place(first * 8, pair));
      });
    }
    warp_group::end();
    pin();
  }

  __device__ __forceinline__ void add_alone(const StepWeights& weights, const StepInputs<Rows>& inputs, int first) {
    const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
    for (int pairs = 0; pairs < kRowChunks; pairs += 4) {
      std::uint32_t right[kEights][4];
#pragma unroll
      for (int i = 0; i < kEights; ++i)
        load_matrices(right[i],
                      inputs.chunks + (first + i) * 8 * inputs.kHalf + inputs.place(lane % 8, pairs + lane / 8));
#pragma unroll
      for (int pair = 0; pair < 4; pair += 2) {
#pragma unroll
        for (int i = 0; i < kEights; ++i) {
          with_operands(weights, pairs + pair, [&](int half, const auto& left) {
            multiply_add(sums[half][first + i], left, right[i][pair], right[i][pair + 1]);
          });
        }
      }
    }
  }

  /// Calls `function` with each of this lane's rows below `rows`, and its four outputs.
  template <class Function>
  __device__ __forceinline__ void each_row(int rows, Function function) const {
#pragma unroll
    for (int i = 0; i < Rows / 4; ++i) {
      const int row = i / 2 * 8 + threadIdx.x % 4 * 2 + i % 2;
      const auto& low = sums[0][i / 2];
      const auto& high = sums[1][i / 2];
      if (row < rows) function(row, float4{low[i % 2], low[i % 2 + 2], high[i % 2], high[i % 2 + 2]});
    }
  }

  /// `at` is the place of this lane's first output in the tile's first row, and `outputs` how many are left from it on.
  __device__ __forceinline__ void store(const Target& target, size_t at, int outputs, int rows,
                                        const float* scales) const {
    if (outputs <= 0) return;
    const int pitch = target.pitch;
    if (target.floats == nullptr) {
      __half* out = target.halves + at;
      each_row(rows, [&](int row, float4 quad) { store_halves(out + row * pitch, quad); });
    } else if (float* out = target.floats + at; pitch % kQuad == 0) {
      each_row(rows, [&](int row, float4 quad) { quad_at(out + row * pitch) = times(quad, scales[row]); });
    } else {
      each_row(rows, [&](int row, float4 quad) {
        each_of_first(outputs, times(quad, scales[row]), [&](int i, float value) { out[row * pitch + i] = value; });
      });
    }
  }
};

template <int Rows>
__device__ __forceinline__ Run find_run(const Job& job, int tile) {
  if (job.grouping.runs == nullptr) return {0, tile * Rows, min(Rows, job.input.rows - tile * Rows)};
  return tile < job.grouping.run_count ? job.grouping.runs[tile] : Run{};
}

template <int Rows, int BlocksPerMultiprocessor>
__global__ void __launch_bounds__(kTileThreads, BlocksPerMultiprocessor)
    multiply_tile(const __grid_constant__ Job job) {
  extern __shared__ __align__(1024) uint4 tile_memory[];
  auto& inputs = *reinterpret_cast<InputTile<Rows>*>(tile_memory);

  const Run run = find_run<Rows>(job, blockIdx.z / job.parts * gridDim.x + blockIdx.x);
  if (run.count <= 0) return wait_for_inputs();
  const int part = blockIdx.z % job.parts;
  const int first_step = part * job.part_steps;
  const int end_step = min(first_step + job.part_steps, job.input.width / kStepColumns);

  int tile = blockIdx.y;
  int which = 0;
  while (tile >= job.targets[which].tiles) tile -= job.targets[which++].tiles;
  const TiledTarget& target = job.targets[which];
  const ops::Matrix& matrix = target.weights.first;
  const int warp = threadIdx.x / kWarp;
  const int first_output = (tile * target.warps + warp) * kWarpOutputs;
  const int outputs = warp < target.warps ? matrix.rows - first_output : 0;
  const int buffer = min(warp, target.warps - 1);  // a warp without one may have to multiply all the same
  uint4* const codebooks = tile_memory + sizeof(inputs) / kChunk;
  const WeightStream stream(
      matrix, target.staging,
      matrix.data + run.expert * target.weights.stride + static_cast<size_t>(first_output) * target.staging.row_bytes,
      outputs, codebooks + target.staging.codebooks.bytes / kChunk + buffer * target.staging.warp_chunks());
  stream.fetch(first_step);
  copy_codebooks<kTileThreads>(target.staging.codebooks, codebooks);

  const bool has_row = threadIdx.x < run.count;
  int source = run.first + threadIdx.x;
  if (has_row && job.grouping.sources != nullptr) source = job.grouping.sources[source];
  if (has_row) inputs.source(threadIdx.x) = source;
  __syncthreads();
  wait_for_inputs();
  inputs.fetch(job.input, run.count, first_step);
  if (has_row) inputs.scales[threadIdx.x] = job.input.scales[source];

  TileSums<Rows> sums;
#pragma unroll 1
  for (int step = first_step; step < end_step; ++step) {
    commit_copies();
    wait_for_copies<0>();
    warp_group::publish();
    __syncthreads();
    const bool more = step + 1 < end_step;
    if (more) inputs.fetch(job.input, run.count, step + 1);
    if (outputs <= 0 && !warp_group::kExists) continue;
    StepWeights weights;
    stream.unpack(step, codebooks, weights);
    if (more) stream.fetch(step + 1);
    sums.add(weights, inputs.steps[step & 1], run.count);
  }

  const int skipped = threadIdx.x % kWarp / 4 * kLaneOutputs;
  const size_t first_row = static_cast<size_t>(part) * job.input.rows + run.first;
  sums.store(target, first_row * target.pitch + first_output + skipped, outputs - skipped, run.count, inputs.scales);
}

}  // namespace headway::cuda::prefill
