#pragma once

// A row that a block holds whole in its registers, so that all of it is asked for at once.

#include "cuda/quads.cuh"

namespace headway::cuda {

/// A thread's part of such a row. Past the row's end the values are zeros.
struct RowPart {
  static constexpr int kMaxThreads = 1024;
  static constexpr int kQuads = ops::kMaxNormedWidth / kMaxThreads / kQuad;

  float4 quads[kQuads];

  /// The fewest threads that hold a row.
  static int threads_for(int width) { return round_up(ceil_div(width, kQuads * kQuad), kWarp); }

  __device__ __forceinline__ static int column(int i) { return (i * blockDim.x + threadIdx.x) * kQuad; }

  /// All zeros if there is no array.
  __device__ __forceinline__ RowPart(const float* array, size_t start, int width) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      quads[i] = array != nullptr && column(i) < width ? quad_at(array + start + column(i)) : float4{};
    }
  }

  __device__ __forceinline__ void store(float* row, int width) const {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (column(i) < width) quad_at(row + column(i)) = quads[i];
    }
  }

  [[nodiscard]] __device__ __forceinline__ float dot(const RowPart& other) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kQuads; ++i) sum += cuda::dot(quads[i], other.quads[i]);
    return sum;
  }

  __device__ __forceinline__ void scale(float factor, const RowPart& weights) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) quads[i] = times(times(quads[i], factor), weights.quads[i]);
  }

  __device__ __forceinline__ void add(const RowPart& other, float factor = 1) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) quads[i] = times_plus(other.quads[i], factor, quads[i]);
  }

  /// The whole block calls this together. `more_squares` are this thread's of the group beyond the row.
  __device__ __forceinline__ void normalize(const ops::Norm& norm, const RowPart& weights, float* partials,
                                            float more_squares = 0) {
    if (norm.weight == nullptr) return;
    scale(inverse_rms(block_sum(dot(*this) + more_squares, partials), norm.group, norm.epsilon), weights);
  }
};

}  // namespace headway::cuda
