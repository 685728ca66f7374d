#include <algorithm>

#include "cuda/prefill/rounding.cuh"
#include "cuda/quads.cuh"

namespace headway::cuda::prefill {
namespace {

/// What a warp takes at once. No piece straddles two groups of a norm.
constexpr int kPiece = kWarp * kQuad;
static_assert(kPiece == kStepColumns);
constexpr int kPiecesPerWarp = 4;
constexpr int kMaxWarps = 32;

/// What a row's largest value becomes. It is low enough that sums of products fit in a half as well.
constexpr float kPeak = 16;
constexpr float kFaintestPeak = 1e-30F;

struct Piece {
  float squares;
  float peak;         // of the weighted and gated values
  float inverse_rms;  // of its group
};

/// All that the input does to four values, except for dividing them by their group's root mean square.
__device__ __forceinline__ float4 weigh(const ops::Input& input, size_t row_start, int column, float4 values) {
  const ops::Norm& norm = input.norm;
  if (norm.weight != nullptr)
    values = times(values, quad_at(norm.weight + (norm.shared ? column % norm.group : column)));
  if (input.gate == nullptr) return values;
  const float4 gate = quad_at(input.gate + row_start + column);
  return times(values, each_of(gate, [&](float x) { return activate(input.activation, x); }));
}

/// One warp completes the pieces, and returns the largest magnitude in the finished row.
__device__ __forceinline__ float normalise(const ops::Norm& norm, Piece* pieces, int count) {
  float peak = kFaintestPeak;
  for (int piece = threadIdx.x; piece < count; piece += kWarp) {
    float factor = 1;
    if (norm.weight != nullptr) {
      const int per_group = ceil_div(norm.group, kPiece);
      const Piece* group = pieces + piece / per_group * per_group;
      float squares = 0;
      for (int i = 0; i < per_group; ++i) squares += group[i].squares;
      factor = inverse_rms(squares, norm.group, norm.epsilon);
    }
    pieces[piece].inverse_rms = factor;
    peak = fmaxf(peak, pieces[piece].peak * factor);
  }
  return warp_max(peak);
}

/// A block reads its row twice, the second time from the cache, so a row may be of any width.
__global__ void __launch_bounds__(kMaxWarps* kWarp, 2) round_row(const ops::Input input, const RoundedRows out) {
  extern __shared__ Piece pieces[];
  __shared__ float multiplier;
  const int count = out.width / kPiece;
  const int stride = blockDim.x * kQuad;
  const size_t row_start = static_cast<size_t>(blockIdx.x) * input.width;
  wait_for_inputs();

  for (int column = threadIdx.x * kQuad; column < out.width; column += stride) {
    float4 values{};
    float4 sizes{};
    if (column < input.width) {
      values = quad_at(input.values + row_start + column);
      sizes = each_of(weigh(input, row_start, column, values), [](float x) { return fabsf(x); });
    }
    const float squares = warp_sum(dot(values, values));
    const float peak = warp_max(fmaxf(fmaxf(sizes.x, sizes.y), fmaxf(sizes.z, sizes.w)));
    if (column % kPiece == 0) pieces[column / kPiece] = {squares, peak};
  }
  __syncthreads();

  if (threadIdx.x < kWarp) {
    const float peak = normalise(input.norm, pieces, count);
    if (threadIdx.x == 0) {
      multiplier = kPeak / peak;
      out.scales[blockIdx.x] = peak / kPeak;
    }
  }
  __syncthreads();

  for (int column = threadIdx.x * kQuad; column < out.width; column += stride) {
    float4 values{};
    if (column < input.width) values = weigh(input, row_start, column, quad_at(input.values + row_start + column));
    store_halves(out.values + static_cast<size_t>(blockIdx.x) * out.width + column,
                 times(times(values, pieces[column / kPiece].inverse_rms), multiplier));
  }
}

}  // namespace

RoundedRows round_rows(Launcher& launcher, int rows, const ops::Input& input) {
  const int pieces = ceil_div(input.width, kPiece);
  const int width = pieces * kPiece;
  const RoundedRows out{launcher.scratch<__half>(static_cast<size_t>(rows) * width), launcher.scratch<float>(rows),
                        rows, width};
  const int warps = std::min(ceil_div(pieces, kPiecesPerWarp), kMaxWarps);
  queue(launcher, round_row, {dim3(rows), dim3(warps * kWarp), pieces * sizeof(Piece)}, input, out);
  return out;
}

}  // namespace headway::cuda::prefill
