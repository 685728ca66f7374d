#include <algorithm>

#include "cuda/prefill/rounding.cuh"
#include "cuda/quads.cuh"

namespace headway::cuda::prefill {
namespace {

/// What a warp reads in one instruction. No piece straddles two groups of a norm.
constexpr int kPiece = kWarp * kQuad;
static_assert(kPiece == kStepColumns);
constexpr int kMaxWarps = 32;

/// As many as a thread has registers to read at once.
HEADWAY_PORTABLE constexpr int pieces_per_warp(bool gated) { return gated ? 4 : 5; }

/// What a row's largest value becomes. It is low enough that sums of products fit in a half as well.
constexpr float kPeak = 16;
constexpr float kFaintestPeak = 1e-30F;

struct Piece {
  float squares;
  float peak;         // of the weighted and gated values
  float inverse_rms;  // of its group
};

/// A thread's share of some neighbouring pieces, with all that the input does to them except for dividing by the root
/// mean square.
template <bool Gated, bool Gelu>
struct Quads {
  static constexpr int kCount = pieces_per_warp(Gated);

  float4 values[kCount];
  float squares[kCount];  // of the values as they came

  /// Each loop's reads are under way together. Past the end of the row the values are zeros.
  __device__ __forceinline__ Quads(const ops::Input& input, int first_piece) {
    const size_t row_start = static_cast<size_t>(blockIdx.x) * input.width;
    const auto column = [&](int i) { return (first_piece + i) * kPiece + threadIdx.x % kWarp * kQuad; };
    const auto read = [&](const float* from, int i) { return column(i) < input.width ? quad_at(from) : float4{}; };
    float4 gates[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = read(input.values + row_start + column(i), i);
      if constexpr (Gated) gates[i] = read(input.gate + row_start + column(i), i);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) squares[i] = dot(values[i], values[i]);
    if constexpr (Gated) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = times(values[i], each_of(gates[i], [&](float x) { return activate<Gelu>(input.activation, x); }));
      }
    }
    if (const ops::Norm& norm = input.norm; norm.weight != nullptr) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        values[i] = times(values[i], read(norm.weight + (norm.shared ? column(i) % norm.group : column(i)), i));
      }
    }
  }
};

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

/// A block takes a row. One too wide for its registers is read twice.
template <bool Gated, bool Gelu = false>
__global__ void __launch_bounds__(kMaxWarps* kWarp) round_row(const ops::Input input, const RoundedRows out) {
  using Own = Quads<Gated, Gelu>;
  constexpr int kCount = Own::kCount;
  extern __shared__ Piece pieces[];
  __shared__ float multiplier;
  const int count = out.width / kPiece;
  const int lane = threadIdx.x % kWarp;
  const int stride = blockDim.x / kWarp * kCount;
  wait_for_inputs();

  int first = threadIdx.x / kWarp * kCount;
  Own quads(input, first);
  while (true) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float4 sizes = each_of(quads.values[i], [](float x) { return fabsf(x); });
      const Piece piece{warp_sum(quads.squares[i]), warp_max(fmaxf(fmaxf(sizes.x, sizes.y), fmaxf(sizes.z, sizes.w)))};
      if (lane == 0 && first + i < count) pieces[first + i] = piece;
    }
    if (first + stride >= count) break;
    quads = Own(input, first += stride);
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

  while (true) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (first + i >= count) break;
      const float4 normed = times(quads.values[i], pieces[first + i].inverse_rms);
      out.store(blockIdx.x, (first + i) * kPiece + lane * kQuad, times(normed, multiplier));
    }
    if (first < stride) break;
    quads = Own(input, first -= stride);
  }
}

}  // namespace

RoundedRows round_rows(Launcher& launcher, int rows, const ops::Input& input) {
  const int pieces = ceil_div(input.width, kPiece);
  const int width = pieces * kPiece;
  const RoundedRows out{launcher.scratch<__half>(static_cast<size_t>(rows) * width), launcher.scratch<float>(rows),
                        rows, width};
  const bool gated = input.gate != nullptr;
  const int warps = std::min(ceil_div(pieces, pieces_per_warp(gated)), kMaxWarps);
  const Grid grid{dim3(rows), dim3(warps * kWarp), pieces * sizeof(Piece)};
  const auto with_gate = input.activation == ops::Activation::gelu ? round_row<true, true> : round_row<true>;
  queue(launcher, gated ? with_gate : round_row<false>, grid, input, out);
  return out;
}

}  // namespace headway::cuda::prefill
