// A float matrix times rows of float input. Each result is summed in kTile lanes.

#if defined(HEADWAY_CPU_MULTIPLY_FLOATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_MULTIPLY_FLOATS_INL_H
#undef HEADWAY_CPU_MULTIPLY_FLOATS_INL_H
#else
#define HEADWAY_CPU_MULTIPLY_FLOATS_INL_H
#endif

#include <algorithm>

#include "cpu/simd/floats-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

constexpr int kFloatRows = kParts == 1 ? 4 : 2;

template <class Block>
HWY_INLINE Floats load_weights(const std::byte* row, int index) {
  const std::byte* at = row + static_cast<size_t>(index) * Block::kBytes;
  if constexpr (Block::kFormat == quant::Format::f16) return widen<hwy::float16_t>(kFloats, at);
  if constexpr (Block::kFormat == quant::Format::bf16) return widen<hwy::bfloat16_t>(kFloats, at);
  return load(reinterpret_cast<const float*>(at));
}

/// The results of `Rows` rows from `first_row` on, in up to kFloatColumns columns from `first_column` on.
template <class Block, int Rows>
HWY_NOINLINE void multiply_float_tile(const Patch& patch, const float* input, int first_row, int first_column) {
  const int width = patch.weights.cols;
  const size_t row_bytes = static_cast<size_t>(width) * Block::kBytes;
  const int columns = std::min(kFloatColumns, patch.weights.rows - first_column);
  const std::byte* weights[kFloatColumns];
  for (int column = 0; column < kFloatColumns; ++column) {
    weights[column] = patch.weights.data + (first_column + std::min(column, columns - 1)) * row_bytes;
  }
  input += static_cast<size_t>(first_row) * width;

  Floats parts[Rows * kFloatColumns][kParts];
  for (int part = 0; part < kParts; ++part) {
    Floats sums[Rows * kFloatColumns] = {};
    for (int i = part * kLanes; i < width; i += kTile) {
#pragma GCC unroll 4
      for (int column = 0; column < kFloatColumns; ++column) {
        if constexpr (Rows == 1) __builtin_prefetch(weights[column] + kFloatColumns * row_bytes + i * Block::kBytes);
        const Floats weight = load_weights<Block>(weights[column], i);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          Floats& sum = sums[row * kFloatColumns + column];
          sum = fused(weight, load(input + row * width + i), sum);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < Rows * kFloatColumns; ++i) parts[i][part] = sums[i];
  }
  for (int row = 0; row < Rows; ++row) {
    float* out = patch.out + (first_row + row) * patch.out_stride + first_column;
    for (int column = 0; column < columns; ++column) out[column] = fold(parts[row * kFloatColumns + column]);
  }
}

inline void multiply_floats(const Patch& patch, const float* input) {
  quant::with_format(patch.weights.format, [&]<class Block>(Block) {
    if constexpr (Block::kIsFloat) {
      for (int row = 0; row < patch.rows;) {
        const bool is_full = row + kFloatRows <= patch.rows;
        const auto tile = is_full ? multiply_float_tile<Block, kFloatRows> : multiply_float_tile<Block, 1>;
        for (int column = 0; column < patch.weights.rows; column += kFloatColumns) tile(patch, input, row, column);
        row += is_full ? kFloatRows : 1;
      }
    }
  });
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
