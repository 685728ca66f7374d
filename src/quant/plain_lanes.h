#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "quant/blocks.h"
#include "quant/half.h"

namespace headway::quant {

/// The `Lanes` of group.h in portable C++. It needs no alignment.
struct PlainLanes {
  using Word = std::uint32_t;
  using Signed = int;
  using Real = float;
  using Place = const std::uint8_t*;
  using Bytes = std::array<std::uint8_t, kGroup>;

  template <int Align>
  static Bytes load(const std::uint8_t* block, unsigned at) {
    return read<Bytes>(block + at);
  }

  template <int Align>
  static Bytes nibbles(const std::uint8_t* block, unsigned at) {
    return each([&](int i) { return block[at + i % 16] >> (i / 16 * 4) & 15; });
  }

  template <int Align>
  static Bytes levels(const std::uint8_t* block, unsigned at, const Levels& table) {
    const Bytes names = nibbles<Align>(block, at);
    return each([&](int i) { return table.words[names[i] / 4] >> (names[i] % 4 * 8); });
  }

  template <int Align>
  static Bytes pairs(const std::uint8_t* block, unsigned at) {
    return each([&](int i) { return block[at + i / 4] >> (i % 4 * 2) & 3; });
  }

  static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](int i) { return bytes[i] >> shift & mask; });
  }

  static Bytes spread(std::uint32_t bits) {
    return each([&](int i) { return bits >> i & 1; });
  }

  template <int Shift>
  static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](int i) { return low[i] | high[i] << Shift; });
  }

  template <int Shift, int Centre>
  static Bytes join_centred(const Bytes& bytes, unsigned shift, const Bytes& high) {
    return minus(join<Shift>(field(bytes, shift, (1 << Shift) - 1), high), Centre);
  }

  static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](int i) { return bytes[i] - n; });
  }

  static Bytes plus(const Bytes& bytes, std::uint32_t amounts) {
    return each([&](int i) { return bytes[i] + (amounts >> i / 8 * 8); });
  }

  template <class Book, class Indices>
  static Bytes entries(const Indices& indices, std::uint32_t signs = 0) {
    return each([&](int i) {
      const std::uint64_t level = kEntryBytes[Book::kFirst + indices[i / Book::kWidth]] >> i % Book::kWidth * 8;
      return (signs >> i & 1) != 0 ? -level : level;
    });
  }

  template <int Align>
  static std::uint32_t word(const std::uint8_t* block, unsigned at) {
    return read<std::uint32_t>(block + at);
  }

  static std::uint32_t byte(const std::uint8_t* at) { return *at; }
  static std::uint32_t pair(const std::uint8_t* at) { return read<std::uint16_t>(at); }
  static float signed_byte(const std::uint8_t* at) { return read<std::int8_t>(at); }
  static float to_float(std::uint32_t bits) { return half_to_float(bits); }
  static float half(const std::uint8_t* at) { return to_float(pair(at)); }

  /// Value `index` of a row in a float format.
  template <class Block>
  static float float_at(const std::uint8_t* row, size_t index) {
    const std::uint8_t* at = row + index * Block::kBytes;
    if constexpr (Block::kFormat == Format::f32) {
      return read<float>(at);
    } else if constexpr (Block::kFormat == Format::f16) {
      return half(at);
    } else {
      return bfloat_to_float(read<std::uint16_t>(at));
    }
  }

 private:
  template <class T>
  static T read(const std::uint8_t* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
  }

  template <class Function>
  static Bytes each(Function byte_at) {
    Bytes out;
    for (int i = 0; i < kGroup; ++i) out[i] = static_cast<std::uint8_t>(byte_at(i));
    return out;
  }
};

}  // namespace headway::quant
