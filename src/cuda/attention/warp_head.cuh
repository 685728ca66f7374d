#pragma once

// A head on its way into a cache of any format, or out of the axes of one.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "cuda/math.cuh"

namespace headway::cuda::attention {

/// A head in the registers of one warp, in which each lane has one value of each group.
template <int Size>
class WarpHead {
 public:
  __device__ __forceinline__ explicit WarpHead(const float* from) {
#pragma unroll
    for (int i = 0; i < kGroups; ++i) values_[i] = from[column(i)];
  }

  __device__ __forceinline__ void normalize(float epsilon) {
    float squares = 0;
#pragma unroll
    for (const float value : values_) squares = fmaf(value, value, squares);
    scale(inverse_rms(warp_sum(squares), Size, epsilon));
  }

  /// To the axes that `cache` is stored in, or back from them.
  __device__ __forceinline__ void change_axes(const ops::Cache& cache) {
    if (!cache.is_quantised()) return;
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      const float sign = (threadIdx.x & distance) != 0 ? -1.0F : 1.0F;
#pragma unroll
      for (float& value : values_) value = fmaf(sign, value, __shfl_xor_sync(kWholeWarp, value, distance));
    }
#pragma unroll
    for (int distance = 1; distance < kGroups; distance *= 2) {
#pragma unroll
      for (int i = 0; i < kGroups; ++i) {
        if ((i & distance) != 0) continue;
        const float difference = values_[i] - values_[i ^ distance];
        values_[i] += values_[i ^ distance];
        values_[i ^ distance] = difference;
      }
    }
    scale(1 / sqrtf(static_cast<float>(Size)));
  }

  __device__ __forceinline__ void store(ops::Half* to) const {
#pragma unroll
    for (int i = 0; i < kGroups; ++i) to[column(i)] = __half_as_ushort(__float2half_rn(values_[i]));
  }

  __device__ __forceinline__ void store(const ops::Cache& cache, size_t offset) const {
    if (cache.format == quant::Format::f16) return store(cache.words_at(offset));
#pragma unroll
    for (int i = 0; i < kGroups; ++i) {
      if (cache.is_quantised()) {
        store_group(cache, offset + i * ops::kCacheGroup, values_[i]);
      } else {
        cache.words_at(offset)[column(i)] = __bfloat16_as_ushort(__float2bfloat16_rn(values_[i]));
      }
    }
  }

  /// `gate` may be null.
  __device__ __forceinline__ void store_gated(const float* gate, float* to) {
    if (gate != nullptr) {
#pragma unroll
      for (int i = 0; i < kGroups; ++i) values_[i] *= sigmoid(gate[column(i)]);
    }
#pragma unroll
    for (int i = 0; i < kGroups; ++i) to[column(i)] = values_[i];
  }

 private:
  static_assert(ops::kCacheGroup == kWarp);
  static constexpr int kGroups = Size / ops::kCacheGroup;

  __device__ __forceinline__ static unsigned column(int group) { return group * kWarp + threadIdx.x % kWarp; }

  __device__ __forceinline__ void scale(float factor) {
#pragma unroll
    for (float& value : values_) value *= factor;
  }

  __device__ __forceinline__ static void store_group(const ops::Cache& cache, size_t offset, float value) {
    constexpr int kPieceBytes = ops::kCachePiece / 2;
    const unsigned lane = threadIdx.x % kWarp;
    const __half scale = __float2half_rn(cache.scale_for(-warp_max(-value), warp_max(value)));
    const int code = cache.code_for(value, __half2float(scale));
    const int partner = __shfl_xor_sync(kWholeWarp, code, kPieceBytes);
    if (lane == 0) cache.scales[offset / ops::kCacheGroup] = __half_as_ushort(scale);
    std::uint8_t* out = cache.codes_at(offset);
    if (cache.format == quant::Format::q8_0) {
      out[lane] = code;
    } else if (lane % ops::kCachePiece < kPieceBytes) {
      out[lane / ops::kCachePiece * kPieceBytes + lane % kPieceBytes] = code | partner << 4;
    }
  }

  float values_[kGroups];
};

}  // namespace headway::cuda::attention
