#pragma once

// The two 16-bit float formats, on the host.

#include <bit>
#include <cmath>
#include <cstdint>

namespace headway::quant {

inline float half_to_float(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16;
  const std::uint32_t size = half & 0x7fffU;
  if (size >= 0x7c00) return std::bit_cast<float>(sign | size << 13 | 0x7f800000);
  if (size < 0x0400) return std::copysign(static_cast<float>(size) * 0x1p-24F, std::bit_cast<float>(sign));
  return std::bit_cast<float>(sign | ((size << 13) + ((127 - 15) << 23)));
}

/// Rounds to nearest even.
inline std::uint16_t float_to_half(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const float size = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (size >= 65520.0F) return sign | 0x7c00;
  if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
  const auto bits = std::bit_cast<std::uint32_t>(size * 0x1p-112F);
  return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
}

inline float bfloat_to_float(std::uint16_t bfloat) { return std::bit_cast<float>(std::uint32_t{bfloat} << 16); }

/// Rounds to nearest even.
inline std::uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace headway::quant
