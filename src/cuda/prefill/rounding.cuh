#pragma once

#include "cuda/tensor_core.cuh"
#include "quant/group.h"

namespace headway::cuda::prefill {

/// The columns that a product takes at once.
inline constexpr int kStepColumns = 128;

/// The input of a product as halves. Each row has its own scale, so no outlier overflows and no faint row vanishes.
struct RoundedRows {
  __half* values = nullptr;  // [rows][width], in the order below
  float* scales = nullptr;   // [rows], what the values are to be multiplied by
  int rows = 0;
  int width = 0;  // padded with zeros to a multiple of kStepColumns

  /// The words with the four values from `column` on are the one here and the fourth after it. Within a step, the first
  /// pairs of its four groups come first, then the second pairs and so on, since a product gives each group to a lane.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t* quad_words(int row, unsigned column) const {
    const unsigned within = column % kStepColumns;
    __half* const step = values + static_cast<size_t>(row) * width + (column - within);
    return reinterpret_cast<std::uint32_t*>(step) + within % quant::kGroup * 2 + within / quant::kGroup;
  }

  __device__ __forceinline__ void store(int row, int column, float4 quad) const {
    std::uint32_t* const words = quad_words(row, column);
    words[0] = pack_halves(quad.x, quad.y);
    words[4] = pack_halves(quad.z, quad.w);
  }

  [[nodiscard]] __device__ __forceinline__ float4 load(int row, int column) const {
    const std::uint32_t* const words = quad_words(row, column);
    const float2 low = __half22float2(as_halves(words[0]));
    const float2 high = __half22float2(as_halves(words[4]));
    return {low.x, low.y, high.x, high.y};
  }
};

/// Applies the input's norm and gate, and rounds the result into scratch.
RoundedRows round_rows(Launcher& launcher, int rows, const ops::Input& input);

}  // namespace headway::cuda::prefill
