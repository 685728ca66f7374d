#pragma once

// The norm and rotation that queries and keys go through, in attention and in its indexer.

#include <cuda_fp16.h>

#include <numbers>

#include "cuda/math.cuh"

namespace headway::cuda {

struct Turn {
  float sine = 0;
  float cosine = 1;

  /// Dropping whole turns in double precision is accurate at any position, without sincosf's slow path.
  __device__ __forceinline__ static Turn by(float angle) {
    const double turns = angle * (0.5 * std::numbers::inv_pi);
    Turn turn;
    sincospif(2.0F * static_cast<float>(turns - rint(turns)), &turn.sine, &turn.cosine);
    return turn;
  }
};

/// The sum over a warp, in all its lanes.
template <int Pairs>
__device__ __forceinline__ float sum_squares(const float2 (&pairs)[Pairs]) {
  float squares = 0;
#pragma unroll
  for (const float2& values : pairs) squares = fmaf(values.x, values.x, fmaf(values.y, values.y, squares));
  return warp_sum(squares);
}

/// Works on a head of `Size` values with one warp. A lane holds both values of each pair that turns together; past the
/// rope's reach, neighbours make a pair that does not turn.
template <int Size>
class Rotor {
 public:
  static constexpr int kPairs = Size / 2 / kWarp;  // in one lane

  struct Head {
    float2 pairs[kPairs];
  };

  /// Reads only weights, so it may come before `wait_for_inputs`.
  __device__ __forceinline__ Rotor(const ops::Norm& norm, const ops::Rope& rope, int position) : norm_(norm) {
    float frequencies[kPairs];
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int pair = i * kWarp + static_cast<int>(threadIdx.x % kWarp);
      const bool turns = pair < rope.pairs;
      places_[i] = turns && !rope.adjacent ? int2{pair, pair + rope.pairs} : int2{2 * pair, 2 * pair + 1};
      frequencies[i] = turns ? rope.frequencies[pair] : 0.0F;
      weights_.pairs[i] = {1.0F, 1.0F};
    }
    if (norm.weight != nullptr) weights_ = load(norm.weight);
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      turns_[i] = i * kWarp < rope.pairs ? Turn::by(static_cast<float>(position) * frequencies[i]) : Turn{};
    }
  }

  __device__ __forceinline__ Head load(const float* values) const {
    Head head;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) head.pairs[i] = {values[places_[i].x], values[places_[i].y]};
    return head;
  }

  /// out = rope(norm(head))
  template <class T>
  __device__ __forceinline__ void store(const Head& head, T* out) const {
    const float scale = norm_.weight != nullptr ? inverse_rms(sum_squares(head.pairs), Size, norm_.epsilon) : 1.0F;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const float u = head.pairs[i].x * scale * weights_.pairs[i].x;
      const float v = head.pairs[i].y * scale * weights_.pairs[i].y;
      put(fmaf(u, turns_[i].cosine, -v * turns_[i].sine), out[places_[i].x]);
      put(fmaf(v, turns_[i].cosine, u * turns_[i].sine), out[places_[i].y]);
    }
  }

 private:
  __device__ __forceinline__ static void put(float value, float& out) { out = value; }
  __device__ __forceinline__ static void put(float value, ops::Half& out) {
    out = __half_as_ushort(__float2half_rn(value));
  }

  ops::Norm norm_;
  int2 places_[kPairs];
  Head weights_;
  Turn turns_[kPairs];
};

}  // namespace headway::cuda
