#pragma once

// How attention's keys and values are stored.

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "ops/operands.h"

namespace headway::ops {

/// Each is f16, bf16, q8_0 or q4_0.
struct CacheFormats {
  quant::Format keys = quant::Format::f16;
  quant::Format values = quant::Format::f16;
};

/// The values that share a scale.
inline constexpr int kCacheGroup = 32;
/// The values that are unpacked together. In q4_0, byte j of a piece has value j in its low bits, and then j + 8.
inline constexpr int kCachePiece = 16;

/// The keys or the values of one layer, as [kv_heads][positions][head_size]. What no row sees may be anything, NaN too.
///
/// A quantised cache takes as many bits as the GGUF format of its name, but has its scales apart, so that every read is
/// aligned. A value is (code − zero()) · scale. A head x is stored as H·x, where H is the Hadamard matrix
/// H[i][j] = (−1)^popcount(i & j) / sqrt(head_size), its own inverse. That spreads out the few large channels of a
/// trained model, which would leave no precision for the rest of their groups.
///
/// The GPU rounds what it reads to f16, so there bf16 reaches no further than f16 does.
struct Cache {
  quant::Format format = quant::Format::f16;
  std::byte* codes = nullptr;
  Half* scales = nullptr;  // one for each group, if it is quantised

  [[nodiscard]] HEADWAY_PORTABLE int bits() const {
    return format == quant::Format::q4_0 ? 4 : format == quant::Format::q8_0 ? 8 : 16;
  }
  [[nodiscard]] HEADWAY_PORTABLE bool is_quantised() const { return bits() < 16; }
  [[nodiscard]] HEADWAY_PORTABLE int zero() const { return 1 << (bits() - 1); }

  /// `offset` counts values, and is a multiple of kCachePiece.
  [[nodiscard]] HEADWAY_PORTABLE size_t code_bytes(size_t offset) const { return offset / 8 * bits(); }
  [[nodiscard]] HEADWAY_PORTABLE std::uint8_t* codes_at(size_t offset) const {
    return reinterpret_cast<std::uint8_t*>(codes) + code_bytes(offset);
  }
  /// Of a cache that is not quantised.
  [[nodiscard]] HEADWAY_PORTABLE Half* words_at(size_t offset) const { return reinterpret_cast<Half*>(codes) + offset; }

  /// The value furthest from 0 gets code 0, since the codes reach one step further on that side.
  [[nodiscard]] HEADWAY_PORTABLE float scale_for(float lowest, float highest) const {
    return (-lowest >= highest ? lowest : highest) / static_cast<float>(-zero());
  }
  /// `scale` is the stored one.
  [[nodiscard]] HEADWAY_PORTABLE int code_for(float value, float scale) const {
    const auto reach = static_cast<float>(zero());
    return zero() + (scale == 0 ? 0 : static_cast<int>(rintf(fminf(fmaxf(value / scale, -reach), reach - 1))));
  }
};

}  // namespace headway::ops
