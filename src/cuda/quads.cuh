#pragma once

// Arithmetic on four neighbouring values at once. What is fused is written out, so no result depends on the compiler.

#include "cuda/math.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda {

inline constexpr int kQuad = 4;

__device__ __forceinline__ float4& quad_at(float* at) { return *reinterpret_cast<float4*>(at); }
__device__ __forceinline__ float4 quad_at(const float* at) { return *reinterpret_cast<const float4*>(at); }

__device__ __forceinline__ float4 load_halves(const __half* at) {
  const uint2 bits = *reinterpret_cast<const uint2*>(at);
  const float2 low = __half22float2(as_halves(bits.x));
  const float2 high = __half22float2(as_halves(bits.y));
  return {low.x, low.y, high.x, high.y};
}

__device__ __forceinline__ void store_halves(__half* at, float4 quad) {
  *reinterpret_cast<uint2*>(at) = {pack_halves(quad.x, quad.y), pack_halves(quad.z, quad.w)};
}

template <class Function>
__device__ __forceinline__ float4 each_of(float4 quad, Function function) {
  return {function(quad.x), function(quad.y), function(quad.z), function(quad.w)};
}

/// Calls `function(index, value)` for up to `count` of the values.
template <class Function>
__device__ __forceinline__ void each_of_first(int count, float4 quad, Function function) {
  const float values[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    if (i < count) function(i, values[i]);
  }
}

__device__ __forceinline__ float4 times(float4 a, float4 b) {
  return {__fmul_rn(a.x, b.x), __fmul_rn(a.y, b.y), __fmul_rn(a.z, b.z), __fmul_rn(a.w, b.w)};
}
__device__ __forceinline__ float4 times(float4 a, float b) { return times(a, {b, b, b, b}); }

/// a ⊙ b + c
__device__ __forceinline__ float4 times_plus(float4 a, float4 b, float4 c) {
  return {fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z), fmaf(a.w, b.w, c.w)};
}
__device__ __forceinline__ float4 times_plus(float4 a, float b, float4 c) { return times_plus(a, {b, b, b, b}, c); }

__device__ __forceinline__ float dot(float4 a, float4 b) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, __fmul_rn(a.x, b.x))));
}

}  // namespace headway::cuda
