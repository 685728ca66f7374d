#pragma once

// A block multiplies a tile of rows by up to 128 rows of one matrix. Its warps share the inputs and divide the weights.

#include "cuda/codebooks.cuh"
#include "cuda/prefill/tile_sums.cuh"

namespace headway::cuda::prefill {

inline constexpr int kTileWarps = warp_group::kWarps;
inline constexpr int kTileThreads = kTileWarps * kWarp;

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

/// The start of a block's shared memory. The format's codebook follows, and then the warps' weights.
template <int Rows>
struct InputTile {
  static constexpr int kRowsAtOnce = kTileThreads / kRowChunks;

  StepInputs<Rows> steps[2];
  unsigned starts[kRowsAtOnce][Rows / kRowsAtOnce];  // of each row in the input, in chunks, as threads read them
  float scales[Rows];

  __device__ __forceinline__ unsigned& start(unsigned row) { return starts[row % kRowsAtOnce][row / kRowsAtOnce]; }

  __device__ __forceinline__ void fetch(const RoundedRows& input, int rows, int step) {
    const unsigned first = threadIdx.x / kRowChunks;
    const unsigned chunk = threadIdx.x % kRowChunks;
    const uint4* from = reinterpret_cast<const uint4*>(input.values) + (step * kRowChunks + chunk);
    asm("" : "+l"(from));  // or the compiler takes the sum apart, and repeats it for each row
    const unsigned to = shared_address(steps[step & 1].at(first, chunk * 8));
    unsigned own_starts[Rows / kRowsAtOnce];
#pragma unroll
    for (int i = 0; i < Rows / kRowsAtOnce; ++i) own_starts[i] = starts[first][i];
#pragma unroll
    for (int i = 0; i < Rows / kRowsAtOnce; ++i) {
      copy_row_chunk(i * kRowsAtOnce, rows - first, to + i * kTileThreads / 2 * kChunk, from, own_starts[i], kChunk);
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
  extern __shared__ __align__(warp_group::kTileAlignment) uint4 tile_memory[];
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
  commit_copies();
  copy_codebooks<kTileThreads>(target.staging.codebooks, codebooks);

  const bool has_row = threadIdx.x < run.count;
  int source = run.first + threadIdx.x;
  if (has_row && job.grouping.sources != nullptr) source = job.grouping.sources[source];
  if (has_row) inputs.start(threadIdx.x) = source * static_cast<unsigned>(job.input.width / kStepColumns * kRowChunks);
  __syncthreads();
  wait_for_inputs();
  inputs.fetch(job.input, run.count, first_step);
  if (has_row) inputs.scales[threadIdx.x] = job.input.scales[source];

  // A step's weights and its inputs are a batch of copies each. Only the inputs are shared, so a warp unpacks before it
  // meets the others.
  TileSums<Rows> sums;
  const bool multiplies = outputs > 0 || warp_group::kExists;
#pragma unroll 1
  for (int step = first_step; step < end_step; ++step) {
    const bool more = step + 1 < end_step;
    commit_copies();
    wait_for_copies<1>();
    __syncwarp();
    StepWeights weights;
    if (multiplies) stream.unpack(step, codebooks, weights);
    wait_for_copies<0>();
    warp_group::publish();
    if (more) stream.fetch(step + 1);
    commit_copies();
    __syncthreads();
    sums.add(weights, inputs.steps[step & 1], multiplies ? run.count : 0, [&] {
      if (more) inputs.fetch(job.input, run.count, step + 1);
    });
  }

  const int skipped = threadIdx.x % kWarp / 4 * kLaneOutputs;
  const size_t first_row = static_cast<size_t>(part) * job.input.rows + run.first;
  sums.store(target, first_row * target.pitch + first_output + skipped, outputs - skipped, run.count, inputs.scales);
}

}  // namespace headway::cuda::prefill
