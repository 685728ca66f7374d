#pragma once

// How the operands of a product with a block matrix lie in working memory.

#include <cstdint>

#include "quant/group.h"

namespace headway::cpu::simd {

/// Floats in the widest register. Narrower registers take a tile in parts.
inline constexpr int kTile = 16;

/// Runs of four codes in a group. One instruction multiplies and adds a quad in each 32-bit lane.
inline constexpr int kQuads = quant::kGroup / 4;

/// A group of one row of input, rounded to int8.
struct InputGroup {
  std::int8_t codes[quant::kGroup];
  float scale;
  float sum;             // scale · Σ codes
  std::int32_t lowered;  // −128 · Σ codes
  std::int32_t lowered_halves[2];
};

}  // namespace headway::cpu::simd
