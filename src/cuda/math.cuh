#pragma once

// Small pieces of arithmetic that several kernels share.

#include <numbers>

#include "cuda/kernel.cuh"

namespace headway::cuda {

/// The sum over each `Lanes` neighbouring lanes, in all of them.
template <int Lanes = kWarp>
__device__ __forceinline__ float warp_sum(float value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kWholeWarp, value, distance);
  return value;
}

template <int Lanes = kWarp>
__device__ __forceinline__ float warp_max(float value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

__device__ __forceinline__ unsigned sum_earlier_lanes(unsigned value) {
  unsigned running = value;
#pragma unroll
  for (unsigned distance = 1; distance < kWarp; distance *= 2) {
    const unsigned earlier = __shfl_up_sync(kWholeWarp, running, distance);
    if (threadIdx.x % kWarp >= distance) running += earlier;
  }
  return running - value;
}

/// The sum over a one-dimensional block, in all its threads. `partials` is shared memory, a float for each warp.
__device__ __forceinline__ float block_sum(float value, float* partials) {
  const unsigned lane = threadIdx.x % kWarp;
  value = warp_sum(value);
  __syncthreads();
  if (lane == 0) partials[threadIdx.x / kWarp] = value;
  __syncthreads();
  return warp_sum(lane < blockDim.x / kWarp ? partials[lane] : 0.0F);
}

/// One instruction, as it flushes subnormal numbers to zero.
__device__ __forceinline__ float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// For numbers up to 2²¹. Floats are exact enough for those, and far quicker.
__device__ __forceinline__ int quotient(int dividend, int divisor) {
  return static_cast<int>((static_cast<float>(dividend) + 0.5F) * reciprocal(static_cast<float>(divisor)));
}

__device__ __forceinline__ float sigmoid(float x) {
  float power = x * -std::numbers::log2e_v<float>;
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
  return reciprocal(1.0F + power);
}
__device__ __forceinline__ float silu(float x) { return x * sigmoid(x); }
__device__ __forceinline__ float gelu(float x) {
  return x * sigmoid(x * fmaf(x * x, ops::kGeluCubic, ops::kGeluLinear));
}

/// Kernels are compiled apart for gelu, so that the other activations do not pay for the choice.
template <bool Gelu = false>
__device__ __forceinline__ float activate(ops::Activation activation, float x) {
  if constexpr (Gelu) return gelu(x);
  return (activation == ops::Activation::silu ? x : 1.0F) * sigmoid(x);
}

__device__ __forceinline__ float activate_any(ops::Activation activation, float x) {
  return activation == ops::Activation::gelu ? gelu(x) : activate(activation, x);
}

/// What an RMS norm multiplies by, given the sum of `count` squares.
__device__ __forceinline__ float inverse_rms(float squares, int count, float epsilon) {
  return rsqrtf(__fdividef(squares, static_cast<float>(count)) + epsilon);
}

/// An unsigned number that sorts as the float does. NaN counts as −∞, and the two zeros are equal.
__device__ __forceinline__ unsigned sort_key(float value) {
  const unsigned bits = __float_as_uint(fmaxf(value, -INFINITY) + 0.0F);
  return bits ^ (static_cast<unsigned>(static_cast<int>(bits) >> 31) | 0x80000000U);
}

__device__ __forceinline__ float from_sort_key(unsigned key) {
  return __uint_as_float(key ^ (static_cast<unsigned>(static_cast<int>(~key) >> 31) | 0x80000000U));
}

}  // namespace headway::cuda
