#pragma once

// The pieces that ops are made of. Every pointer is device memory, aligned to 16 bytes, unless its comment says
// otherwise. Activations are floats, row after row with no gaps.

#include <cstddef>
#include <cstdint>

#include "base/portable.h"
#include "base/token.h"
#include "ops/step.h"
#include "quant/format.h"

namespace headway::ops {

/// `rows` rows of `cols` values, laid out as in the GGUF file. `cols` is a multiple of 32 and of the block size.
///
/// The GPU's prefill kernels round both sides of any product to 16-bit floats. The CPU and the GPU's decode kernels
/// leave the input of a float matrix as it is; for a block format they round each 32 inputs to int8 (scale =
/// max|x| / 127, to nearest even) and sum each group exactly.
struct Matrix {
  const std::byte* data = nullptr;
  quant::Format format = quant::Format::f32;
  int cols = 0;
  int rows = 0;

  [[nodiscard]] size_t row_bytes() const { return quant::bytes_for(format, cols); }
  [[nodiscard]] size_t bytes() const { return rows * row_bytes(); }
};

/// One matrix for each expert. Expert e's begins `e * stride` bytes after the first.
struct ExpertMatrices {
  Matrix first;
  size_t stride = 0;  // a multiple of 16
};

/// Each `group` consecutive values become x / sqrt(mean(x²) + epsilon), times `weight`. `weight` is as long as the row,
/// or as one group if `shared`. A null weight means no norm at all.
struct Norm {
  const float* weight = nullptr;
  int group = 0;
  bool shared = false;
  float epsilon = 0;
};

enum class Activation : std::uint8_t { silu, sigmoid, gelu };

/// gelu in its tanh form is x · σ(kGeluLinear · x + kGeluCubic · x³).
inline constexpr float kGeluLinear = 1.59576912F;  // sqrt(8 / π)
inline constexpr float kGeluCubic = kGeluLinear * 0.044715F;

inline constexpr int kNormHead = 128;

/// The input of a product: norm(values) ⊙ activation(gate), where both the norm and the gate are optional. The norm's
/// group is the whole row or kNormHead. Only Project takes a gelu gate.
struct Input {
  const float* values = nullptr;  // [rows][width]
  int width = 0;
  Norm norm;
  const float* gate = nullptr;  // [rows][width]
  Activation activation = Activation::silu;
};

inline constexpr int kMaxStreams = 4;

/// Where a block's output y is added: stream s gains weights[s] · y, or just y if there are no weights.
struct Residual {
  float* values = nullptr;  // [rows][streams][width]
  int streams = 1;
  int width = 0;
  const float* weights = nullptr;  // [rows][streams], aligned to 4 bytes
};

/// The rows most recently seen by an op that looks up to `reach` positions back. Position p lies in slot
/// p mod (reach + kLogRows), so rows that are discarded later never overwrite one that is still needed. A position
/// below zero reads as zeros. A prefill pass need only store its last `reach` rows.
struct History {
  float* values = nullptr;  // [sequences][slots()][width]
  int reach = 0;
  int width = 0;

  [[nodiscard]] HEADWAY_PORTABLE int slots() const { return reach + kLogRows; }
  /// Of the first sequence.
  [[nodiscard]] HEADWAY_PORTABLE float* row(int position) const {
    return values + static_cast<size_t>(position % slots()) * width;
  }
  /// The history whose first sequence is `sequence`.
  [[nodiscard]] HEADWAY_PORTABLE History of(int sequence) const {
    return {values + static_cast<size_t>(sequence) * slots() * width, reach, width};
  }
};

/// The tokens of every sequence, by position.
struct Texts {
  Token* tokens = nullptr;  // [sequences][capacity]
  int capacity = 0;

  [[nodiscard]] HEADWAY_PORTABLE Token* of(int sequence) const {
    return tokens + static_cast<size_t>(sequence) * capacity;
  }
};

inline constexpr int kPagePositions = 256;

/// Where the sequences' positions lie in a cache of `count` pages. With a table, sequences share the pages as it says;
/// its entries past a pass's last row may be anything. Without one, each sequence has `per_sequence` pages of its own,
/// and goes round them if it grows longer.
struct Pages {
  const std::int32_t* table = nullptr;  // [sequences][per_sequence]
  int per_sequence = 0;
  int count = 0;

  [[nodiscard]] HEADWAY_PORTABLE int positions() const { return count * kPagePositions; }
  /// Below positions().
  [[nodiscard]] HEADWAY_PORTABLE int place(int sequence, int position) const {
    const int page = position / kPagePositions;
    const int entry = sequence * per_sequence + (page < per_sequence ? page : page % per_sequence);
    return (table != nullptr ? table[entry] : entry) * kPagePositions + position % kPagePositions;
  }
};

/// Pair i of a head turns by the float product position · frequencies[i]: (u, v) → (u cos − v sin, v cos + u sin).
/// Pair i is values (2i, 2i + 1) if `adjacent`, else (i, i + pairs). Values from 2 · pairs on stay as they are.
struct Rope {
  const float* frequencies = nullptr;  // [pairs]
  int pairs = 0;
  bool adjacent = false;
};

/// The bits of an IEEE half-precision number.
using Half = std::uint16_t;

}  // namespace headway::ops
