#pragma once

// The small ops between products, which work on each row by itself.

#include "ops/operands.h"

namespace headway::ops {

inline constexpr int kMaxNormedWidth = 8192;

/// One of the arrays that AddNormed sums.
struct Branch {
  const float* values = nullptr;  // [rows][slices][width]
  Norm norm;
};

/// Adds a block's output that must pass through a norm first:
///   out = base_scale · base + scale · norm(first.norm(first) + second.norm(second))
/// Each norm is optional, and takes `width` values with as many weights. `second` may have no values, and then `first`
/// may have none either. `width` is a multiple of 32, up to kMaxNormedWidth.
///
/// A row of several slices is taken slice by slice, and each slice goes to an array of its own. With just one, `out`
/// may be `base`.
struct AddNormed {
  const float* base = nullptr;  // [rows][slices][width]
  float base_scale = 1;
  Branch first;
  Branch second;
  Norm norm;
  float scale = 1;
  int width = 0;
  int slices = 1;
  size_t slice_stride = 0;  // values from one slice's array to the next; a multiple of 4
  float* out = nullptr;     // [slices][rows][width]
};

/// Each value x becomes cap · tanh(x / cap).
struct SoftCap {
  float* values = nullptr;  // [rows][width]
  int width = 0;
  float cap = 0;
};

}  // namespace headway::ops
