// Rescore, which follows a draft head's rough output.

#include "cuda/quads.cuh"
#include "cuda/sampling/ranking.cuh"
#include "cuda/table_rows.cuh"

namespace headway::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kWarps = kThreads / kWarp;
constexpr int kRun = ops::kRescoredRun;
static_assert(kRun % kWarps == 0);
constexpr int kStride = kThreads * kQuad;

/// The weights of four columns, which are ones if there is no norm.
__device__ __forceinline__ float4 weights_at(const ops::Norm& norm, int column) {
  return norm.weight != nullptr ? quad_at(norm.weight + column) : float4{1, 1, 1, 1};
}

/// In shared memory, with a gap that spreads the lanes' groups over the banks.
struct alignas(16) InputGroup {
  float values[quant::kGroup + kQuad];
};

/// The bytes of a row that a warp multiplies at one time, and the chunks of shared memory that they may take.
struct Stretch {
  int bytes;
  int chunks;

  explicit Stretch(quant::Format format)
      : bytes(static_cast<int>(quant::bytes_for(format, kWarp * quant::kGroup))), chunks(bytes / sizeof(uint4) + 3) {}
};

/// For a whole warp.
__device__ __forceinline__ void prefetch_row(const std::byte* row, int row_bytes) {
  constexpr int kLine = 128;
#pragma unroll 1
  for (int at = threadIdx.x % kWarp * kLine; at < row_bytes; at += kWarp * kLine)
    asm volatile("prefetch.global.L2 [%0];" ::"l"(row + at));
}

/// A warp multiplies a token's row by the input. The row passes through `staged`, since the lanes' own reads would be
/// too scattered for the L1 cache.
__device__ __noinline__ float multiply_row(quant::Format format, int groups, const std::byte* row, int row_bytes,
                                           Stretch stretch, uint4* staged, const InputGroup* input) {
  __builtin_assume(__isShared(staged));
  __builtin_assume(__isShared(input));
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  float sum = 0;
#pragma unroll 1
  for (int group = lane, start = 0; start < row_bytes; group += kWarp, start += stretch.bytes) {
    const int lead = static_cast<int>(reinterpret_cast<std::uintptr_t>(row + start) % sizeof(uint4));
    const int bytes = lead + min(stretch.bytes, row_bytes - start);
    __syncwarp();
#pragma unroll 1
    for (int chunk = lane; chunk * 16 < bytes; chunk += kWarp)
      copy_async(staged + chunk, row + start - lead + chunk * 16);
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
    if (group >= groups) continue;
    float values[quant::kGroup];
    decode_group(format, reinterpret_cast<const std::byte*>(staged) + lead, lane, values);
#pragma unroll
    for (int i = 0; i < quant::kGroup; i += kQuad)
      sum += dot({values[i], values[i + 1], values[i + 2], values[i + 3]}, quad_at(input[group].values + i));
  }
  return warp_sum(sum);
}

/// A warp finds the highest of the ranks that are below `limit`.
__device__ __forceinline__ Rank highest_below(const Rank* ranks, int count, Rank limit) {
  Rank best = 0;
#pragma unroll 4
  for (int i = static_cast<int>(threadIdx.x % kWarp); i < count; i += kWarp) {
    if (ranks[i] < limit) best = max(best, ranks[i]);
  }
  const auto key = static_cast<unsigned>(best >> 32);
  const unsigned high = __reduce_max_sync(kWholeWarp, key);
  return Rank{high} << 32 | __reduce_max_sync(kWholeWarp, key == high ? static_cast<unsigned>(best) : 0U);
}

/// A block for each slice and row. On a large card, all of a row's fit beside the product that makes the rough logits,
/// and meanwhile score the first round. The warps take those tokens in turn, and then the best of the rest.
__global__ void __launch_bounds__(kThreads, 8)
    rescore(const __grid_constant__ ops::Rescore op, int row_bytes, Stretch stretch) {
  __shared__ float partials[kWarps];
  __shared__ float common_logits[kRun];
  __shared__ int likely[kRun];
  extern __shared__ uint4 staged[];  // for each warp; then come the input and the ranks
  const int groups = op.weights.cols / quant::kGroup;
  auto* const weighted = reinterpret_cast<InputGroup*>(staged + kWarps * stretch.chunks);
  auto* const ranks = reinterpret_cast<Rank*>(weighted + groups);
  const int vocabulary = op.weights.rows;
  const int first = static_cast<int>(blockIdx.x) * kRun;
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const float* const input = op.input.values + static_cast<size_t>(blockIdx.y) * op.weights.cols;
  float* const logits = op.logits + static_cast<size_t>(blockIdx.y) * vocabulary;
  float squares = 0;
#pragma unroll 3
  for (int column = threadIdx.x * kQuad; column < op.weights.cols; column += kStride) {
    const float4 quad = __ldcg(reinterpret_cast<const float4*>(input + column));  // L1 may be stale before the wait
    squares += dot(quad, quad);
    quad_at(weighted[column / quant::kGroup].values + column % quant::kGroup) =
        times(quad, weights_at(op.input.norm, column));
  }
  squares = block_sum(squares, partials);  // which also synchronises
  const float factor =
      op.input.norm.weight != nullptr ? inverse_rms(squares, op.weights.cols, op.input.norm.epsilon) : 1;
  const auto row_of = [&](int token) { return op.weights.data + static_cast<size_t>(token) * row_bytes; };
  const auto logit_of = [&](int token) {
    return factor * multiply_row(op.weights.format, groups, row_of(token), row_bytes, stretch,
                                 staged + warp * stretch.chunks, weighted);
  };
#pragma unroll 1
  for (int place = warp; place < kRun; place += kWarps) {
    prefetch_row(row_of(first + place), row_bytes);
    const float logit = logit_of(first + place);
    if (threadIdx.x % kWarp == 0) common_logits[place] = logit;
  }
  wait_for_inputs();

  const int count = (ceil_div(vocabulary, ops::kRescoredRound) - 1) * kRun;
  const auto token_at = [&](int i) { return first + (1 + i / kRun) * ops::kRescoredRound + i % kRun; };
  constexpr int kBatch = 4;  // loads that overlap
#pragma unroll 1
  for (int start = threadIdx.x; start < count; start += kBatch * kThreads) {
    float rough[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) rough[i] = logits[min(token_at(start + i * kThreads), vocabulary - 1)];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const int token = token_at(start + i * kThreads);
      if (start + i * kThreads < count) ranks[start + i * kThreads] = token < vocabulary ? rank_of(rough[i], token) : 0;
      if (token < vocabulary) logits[token] = -INFINITY;
    }
  }
  __syncthreads();
  if (threadIdx.x < kRun) logits[first + threadIdx.x] = common_logits[threadIdx.x];
  Rank rank = ~Rank{0};
#pragma unroll 1
  for (int place = 0; place <= kRun - kWarps + warp; ++place) {
    rank = highest_below(ranks, count, rank);
    if (place % kWarps != warp) continue;
    prefetch_row(row_of(index_of(rank)), row_bytes);
    if (threadIdx.x % kWarp == 0) likely[place] = index_of(rank);
  }
  __syncwarp();
#pragma unroll 1
  for (int place = warp; place < kRun; place += kWarps) {
    const float logit = logit_of(likely[place]);
    if (threadIdx.x % kWarp == 0) logits[likely[place]] = logit;
  }
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Rescore& op) {
  const Stretch stretch(op.weights.format);
  const size_t bytes = kWarps * stretch.chunks * sizeof(uint4) + op.weights.cols / quant::kGroup * sizeof(InputGroup) +
                       ceil_div(op.weights.rows, ops::kRescoredRound) * kRun * sizeof(Rank);
  queue(launcher, rescore, {dim3(ops::kRescoredSlices, batch.rows), kThreads, bytes}, op,
        static_cast<int>(op.weights.row_bytes()), stretch);
}

}  // namespace headway::cuda
