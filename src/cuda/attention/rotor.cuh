#pragma once

// The norm and rotation that queries and keys go through, in attention and in its indexer.

#include <cuda_fp16.h>

#include <numbers>

#include "cuda/math.cuh"

namespace headway::cuda {

/// Works on heads of `Size` values with one warp. A lane holds both values of each pair that turns together; past the
/// rope's reach, neighbours make a pair that does not turn.
template <int Size>
class Rotor {
 public:
  static constexpr int kPairs = Size / 2 / kWarp;  // in one lane

  struct Head {
    float2 pairs[kPairs];
  };

  /// Reads only weights, so it may come before `wait_for_inputs`.
  __device__ __forceinline__ Rotor(const ops::Norm& norm, const ops::Rope& rope) : norm_(norm), rope_(rope) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      frequencies_[i] = pair(i) < rope.pairs ? rope.frequencies[pair(i)] : 0.0F;
      weights_.pairs[i] = {1.0F, 1.0F};
    }
    if (norm.weight != nullptr) weights_ = load(norm.weight);
  }

  __device__ __forceinline__ Head load(const float* values) const {
    Head head;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) head.pairs[i] = {values[places(i).x], values[places(i).y]};
    return head;
  }

  /// out = rope(norm(head), position)
  __device__ __forceinline__ void store(const Head& head, int position, ops::Half* out) const {
    float squares = 0;
#pragma unroll
    for (const float2& values : head.pairs) squares = fmaf(values.x, values.x, fmaf(values.y, values.y, squares));
    squares = warp_sum(squares);
    const float scale = norm_.weight != nullptr ? inverse_rms(squares, Size, norm_.epsilon) : 1.0F;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      float2 values = {head.pairs[i].x * scale * weights_.pairs[i].x, head.pairs[i].y * scale * weights_.pairs[i].y};
      if (i == 0 || i * kWarp < rope_.pairs) values = turn(values, static_cast<float>(position) * frequencies_[i]);
      out[places(i).x] = __half_as_ushort(__float2half_rn(values.x));
      out[places(i).y] = __half_as_ushort(__float2half_rn(values.y));
    }
  }

 private:
  __device__ __forceinline__ static int pair(int i) { return i * kWarp + static_cast<int>(threadIdx.x % kWarp); }

  __device__ __forceinline__ int2 places(int i) const {
    const int index = pair(i);
    if (index < rope_.pairs && !rope_.adjacent) return {index, index + rope_.pairs};
    return {2 * index, 2 * index + 1};
  }

  __device__ __forceinline__ static float2 turn(float2 values, float angle) {
    // Dropping whole turns in double precision is accurate at any position, without sincosf's slow path.
    const double turns = angle * (0.5 * std::numbers::inv_pi);
    float sine = 0;
    float cosine = 0;
    sincospif(2.0F * static_cast<float>(turns - rint(turns)), &sine, &cosine);
    return {fmaf(values.x, cosine, -values.y * sine), fmaf(values.y, cosine, values.x * sine)};
  }

  ops::Norm norm_;
  ops::Rope rope_;
  Head weights_;
  float frequencies_[kPairs];
};

}  // namespace headway::cuda
