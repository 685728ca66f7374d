#pragma once

// For the kernels that end an op, in which a thread takes four neighbouring columns of one row.

#include "cuda/quads.cuh"

namespace headway::cuda::prefill {

inline constexpr int kQuadThreads = 128;

inline Grid quad_grid(int rows, int width) {
  return {dim3(rows * ceil_div(width, kQuadThreads * kQuad)), dim3(kQuadThreads)};
}

struct QuadPlace {
  int row;
  int column;  // may be past the width
};

__device__ __forceinline__ QuadPlace quad_place(int width) {
  const unsigned row_blocks = ceil_div(width, kQuadThreads * kQuad);
  return {static_cast<int>(blockIdx.x / row_blocks),
          static_cast<int>(blockIdx.x % row_blocks * kQuadThreads + threadIdx.x) * kQuad};
}

__device__ __forceinline__ void add_to_residual(const ops::Residual& residual, QuadPlace place, float4 output) {
  const size_t first_stream = static_cast<size_t>(place.row) * residual.streams;
  float* const values = residual.values + first_stream * residual.width + place.column;
  const auto weight = [&](int s) { return residual.weights != nullptr ? residual.weights[first_stream + s] : 1; };
  if (residual.width % kQuad != 0) {
    for (int s = 0; s < residual.streams; ++s) {
      float* const stream = values + s * residual.width;
      each_of_first(residual.width - place.column, output, [&](int i, float x) { stream[i] += weight(s) * x; });
    }
    return;
  }

  float4 sums[ops::kMaxStreams];  // all are read before any is written, so that the reads overlap
#pragma unroll
  for (int s = 0; s < ops::kMaxStreams; ++s) {
    if (s < residual.streams) sums[s] = times_plus(output, weight(s), quad_at(values + s * residual.width));
  }
#pragma unroll
  for (int s = 0; s < ops::kMaxStreams; ++s) {
    if (s < residual.streams) quad_at(values + s * residual.width) = sums[s];
  }
}

}  // namespace headway::cuda::prefill
