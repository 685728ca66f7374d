#pragma once

// What both phases of DeltaNet make of its inputs, and where they keep its state.

#include "cuda/quads.cuh"

namespace headway::cuda::deltanet {

inline constexpr int kHead = ops::kDeltaHead;
inline constexpr int kHeadQuads = kHead / kQuad;
inline constexpr int kReach = ops::kConvTaps - 1;
inline constexpr float kQueryScale = 0.08838834764831845F;  // 1 / sqrt(kHead)
static_assert(kHead == kWarp * kQuad && ops::kConvTaps == kQuad);

/// The convolution of four neighbouring channels.
class Convolution {
 public:
  Convolution() = default;
  __device__ __forceinline__ Convolution(const ops::DeltaNet& op, int channel) {
    const auto of = [&](int i) { return quad_at(op.conv + (channel + i) * ops::kConvTaps); };
    const float4 x = of(0), y = of(1), z = of(2), w = of(3);
    taps_[0] = {x.x, y.x, z.x, w.x};
    taps_[1] = {x.y, y.y, z.y, w.y};
    taps_[2] = {x.z, y.z, z.z, w.z};
    taps_[3] = {x.w, y.w, z.w, w.w};
  }

  /// From the channels' values at four positions, the oldest first.
  __device__ __forceinline__ float4 operator()(float4 a, float4 b, float4 c, float4 d) const {
    return each_of(times_plus(taps_[3], d, times_plus(taps_[2], c, times_plus(taps_[1], b, times(taps_[0], a)))),
                   [](float sum) { return silu(sum); });
  }

 private:
  float4 taps_[ops::kConvTaps];  // for each position
};

/// Scales the head that a warp holds to unit length.
__device__ __forceinline__ float4 unit_length(float4 quad) {
  return times(quad, rsqrtf(warp_sum(dot(quad, quad)) + 1e-6F));
}

/// The factor a, from `alpha` with its bias added.
__device__ __forceinline__ float decay_factor(float decay, float alpha) {
  return expf(decay * (fmaxf(alpha, 0) + log1pf(expf(-fabsf(alpha)))));
}

inline constexpr int kInterleavedColumns = 4;

/// Where a value of the state lies. Neighbouring columns take turns by quads of keys, as the lanes of decode read them.
__device__ __forceinline__ float& state_at(const ops::DeltaNet& op, size_t sequence, unsigned head, unsigned column,
                                           unsigned key) {
  const unsigned quad =
      ((head * kHead + column) / kInterleavedColumns * kHeadQuads + key / kQuad) * kInterleavedColumns;
  return op.state[sequence * op.state_size() + (quad + column % kInterleavedColumns) * kQuad + key % kQuad];
}

}  // namespace headway::cuda::deltanet
