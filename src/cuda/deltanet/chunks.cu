#include "cuda/deltanet/chunks.cuh"

namespace headway::cuda::deltanet {
namespace {

constexpr int kWarps = 4;
constexpr int kWarpRows = kChunkRows / kWarps;

using Vectors = float4[kChunkRows][kHeadQuads + 1];
using Square = float[kChunkRows][kChunkRows];

struct Overlaps {
  Square queries;  // Q Kᵀ
  Square keys;     // K Kᵀ
};

/// Convolves the warp's rows of one head, counted through the queries, keys and values, and calls
/// `function(row in the chunk, this lane's quad)` for each. Rows past the last are zeros.
template <class Function>
__device__ __forceinline__ void convolve_head(const ops::DeltaNet& op, const ops::Part& part, int rows, int head,
                                              Function function) {
  const int channel = head * kHead + threadIdx.x % kWarp * kQuad;
  const int first_in_chunk = threadIdx.x / kWarp * kWarpRows;
  const int first = blockIdx.y * kChunkRows + first_in_chunk;
  const Convolution convolve(op, channel);
  const auto input = [&](int row) { return quad_at(op.qkv + static_cast<size_t>(row) * op.channels() + channel); };

  float4 window[kReach + kWarpRows] = {};
#pragma unroll
  for (int i = 0; i < kReach + kWarpRows; ++i) {
    const int row = first - kReach + i;
    if (row >= 0 && row < rows) window[i] = input(row);
  }
  if (first == 0) {
    const ops::History history = op.history.of(part.sequence);
    const int position = part.position;
#pragma unroll
    for (int i = 0; i < kReach; ++i) {
      const int past = position - kReach + i;
      if (past >= 0) window[i] = quad_at(history.row(past) + channel);
    }
    // The thread that read the old history writes the new one, since the slots may be the same.
    for (int row = max(rows - kReach, 0); row < rows; ++row) {
      quad_at(history.row(position + row) + channel) = input(row);
    }
  }
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    const float4 result = convolve(window[i], window[i + 1], window[i + 2], window[i + 3]);
    function(first_in_chunk + i, first + i < rows ? result : float4{});
  }
}

/// Each lane takes a column of the warp's rows. This is in floats, since the terms largely cancel.
__device__ __forceinline__ void find_overlaps(const Vectors& queries, const Vectors& keys, Overlaps& out) {
  const int lane = threadIdx.x % kWarp;
  const int first = threadIdx.x / kWarp * kWarpRows;
  float with_queries[kWarpRows] = {};
  float with_keys[kWarpRows] = {};
#pragma unroll 2
  for (int quad = 0; quad < kHeadQuads; ++quad) {
    const float4 key = keys[lane][quad];
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) {
      with_queries[i] += dot(queries[first + i][quad], key);
      with_keys[i] += dot(keys[first + i][quad], key);
    }
  }
#pragma unroll
  for (int i = 0; i < kWarpRows; ++i) {
    out.queries[first + i][lane] = with_queries[i];
    out.keys[first + i][lane] = with_keys[i];
  }
}

/// One warp, with a column of each matrix in each lane. T is D ⊙ T′, where T′ is what T would be without decay.
__device__ __forceinline__ void weigh(const ops::DeltaNet& op, int rows, int head, const Overlaps& overlaps,
                                      ChunkWeights& out) {
  const int lane = threadIdx.x % kWarp;
  float own_decay = 1;  // a row past the last changes nothing
  float own_strength = 0;
  if (const int row = blockIdx.y * kChunkRows + lane; row < rows) {
    own_decay = decay_factor(op.decay[head], op.alpha[row * op.value_heads + head] + op.alpha_bias[head]);
    own_strength = sigmoid(op.beta[row * op.value_heads + head]);
  }

  float solved[kChunkRows];  // T′, by forward substitution
  float since_start = 1;
  float since_own_row = 0;
#pragma unroll
  for (int i = 0; i < kChunkRows; ++i) {
    const float decay = __shfl_sync(kWholeWarp, own_decay, i);
    if (i <= lane) since_start *= decay;
    since_own_row = i == lane ? 1 : since_own_row * decay;
    float rest = i == lane ? 1 : 0;
#pragma unroll
    for (int j = 0; j < i; ++j) rest = fmaf(-overlaps.keys[i][j], solved[j], rest);
    solved[i] = rest * __shfl_sync(kWholeWarp, own_strength, i);
    out.solver.set(i, lane, since_own_row * solved[i]);
    out.attention.set(i, lane, since_own_row * overlaps.queries[i][lane]);
  }
  out.since_start[lane] = since_start;
  out.until_end[lane] = since_own_row;
}

/// Block (x, y) takes key head x and its value heads, in chunk y.
__global__ void __launch_bounds__(kWarps* kWarp, 4)
    prepare_chunk(const __grid_constant__ ops::DeltaNet op, const ops::Step* step, const Chunks chunks) {
  __shared__ Vectors vectors[2];  // queries and keys
  __shared__ alignas(float4) Overlaps overlaps;
  const int key_head = blockIdx.x;
  const int lane = threadIdx.x % kWarp;
  ChunkKeys& split_vectors = chunks.keys[blockIdx.y * op.key_heads + key_head];
  wait_for_inputs();

#pragma unroll 1
  for (int which = 0; which < 2; ++which) {
    convolve_head(op, step->parts[0], chunks.rows, which * op.key_heads + key_head, [&](int row, float4 quad) {
      const float4 unit = vectors[which][row][lane] = unit_length(quad);
      (which == 0 ? split_vectors.queries : split_vectors.keys).set(row, lane * kQuad, unit);
    });
  }
  for (int head = key_head; head < op.value_heads; head += op.key_heads) {
    convolve_head(op, step->parts[0], chunks.rows, 2 * op.key_heads + head, [&](int row_in_chunk, float4 quad) {
      const size_t row = blockIdx.y * kChunkRows + row_in_chunk;
      if (row < chunks.rows) quad_at(op.out + (row * op.value_heads + head) * kHead + lane * kQuad) = quad;
    });
  }
  __syncthreads();
  find_overlaps(vectors[0], vectors[1], overlaps);
  __syncthreads();
  for (int head = key_head + threadIdx.x / kWarp * op.key_heads; head < op.value_heads; head += kWarps * op.key_heads) {
    weigh(op, chunks.rows, head, overlaps, chunks.weights[blockIdx.y * op.value_heads + head]);
  }
}

}  // namespace

Chunks prepare_chunks(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op) {
  const int count = ceil_div(rows, kChunkRows);
  const Chunks chunks{launcher.scratch<ChunkKeys>(count * op.key_heads),
                      launcher.scratch<ChunkWeights>(count * op.value_heads), count, rows};
  queue(launcher, prepare_chunk, {dim3(op.key_heads, count), dim3(kWarps * kWarp)}, op, step, chunks);
  return chunks;
}

}  // namespace headway::cuda::deltanet
