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
  __device__ __forceinline__ Convolution(const ops::DeltaNet& op, int channel) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) taps_[i] = quad_at(op.conv + (channel + i) * ops::kConvTaps);
  }

  /// From the channels' values at four positions, the oldest first.
  __device__ __forceinline__ float4 operator()(float4 a, float4 b, float4 c, float4 d) const {
    return {silu(dot(taps_[0], {a.x, b.x, c.x, d.x})), silu(dot(taps_[1], {a.y, b.y, c.y, d.y})),
            silu(dot(taps_[2], {a.z, b.z, c.z, d.z})), silu(dot(taps_[3], {a.w, b.w, c.w, d.w}))};
  }

 private:
  float4 taps_[kQuad];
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
