#pragma once

// How the operands of a product with a block matrix lie in working memory.

#include <cstdint>

#include "base/portable.h"
#include "quant/blocks.h"

namespace headway::cpu::simd {

/// Floats in the widest register. Narrower registers take a tile in parts.
inline constexpr int kTile = 16;

/// Groups that are handled together.
inline constexpr int kOctet = 8;

/// Runs of four codes in a group. One instruction multiplies and adds a quad in each 32-bit lane.
inline constexpr int kQuads = quant::kGroup / 4;

/// Rows of weights that are unpacked at a time, to be used for many rows of input.
inline constexpr int kUnpackedRows = 32;

struct alignas(32) GroupCodes {
  std::int8_t codes[quant::kGroup];
};

/// Eight groups of one row of input. Groups past the end of the row are zeros.
struct InputOctet {
  GroupCodes groups[kOctet];
  float scales[kOctet];
  float sums[kOctet];                 // scale · Σ codes
  std::int32_t half_sums[2][kOctet];  // Σ codes
};

/// One group of a panel: kTile rows of input, a row to a lane.
struct alignas(64) PanelGroup {
  std::int8_t quads[kQuads][kTile][4];
  float scales[kTile];
  float sums[kTile];
  std::int32_t half_sums[2][kTile];
};

/// What eight groups of weights have besides their codes.
struct alignas(32) ScaleOctet {
  float scales[2 * kOctet];   // group by group: two for each if the format has two, else one
  float offsets[2 * kOctet];  // likewise
};

/// The factors of the products that eight groups add to a sum, up to four each.
struct alignas(32) TermOctet {
  float left[4][kOctet];
  float right[4][kOctet];
};

/// The order of the floating-point sum over a row, whatever the SIMD width. The groups are dealt
/// round-robin to lanes, each lane adds up its own, and a butterfly adds the lanes from the widest distance down.
struct Deal {
  static constexpr int kMaxLevels = 5;
  static constexpr int kMaxLanes = 1 << kMaxLevels;

  explicit Deal(int cols) : groups(cols / quant::kGroup), levels(groups <= 24 ? 3 : kMaxLevels) {}

  [[nodiscard]] int octets() const { return ceil_div(groups, kOctet); }
  [[nodiscard]] int lanes() const { return 1 << levels; }
  [[nodiscard]] int depth() const { return (groups + lanes() - 1) >> levels; }

  /// Lanes that take turns in bit-reversed order meet their partners in the butterfly next. This maps either way.
  [[nodiscard]] int reversed(int lane) const {
    return ((lane & 1) << 4 | (lane & 2) << 2 | (lane & 4) | (lane & 8) >> 2 | (lane & 16) >> 4) >>
           (kMaxLevels - levels);
  }

  /// Where a group lies if the lanes' turns are to read memory in order. Some slots may stay empty.
  [[nodiscard]] int slot(int group) const { return reversed(group & (lanes() - 1)) * depth() + (group >> levels); }
  [[nodiscard]] int slots() const { return lanes() * depth(); }

  int groups;
  int levels;
};

}  // namespace headway::cpu::simd
