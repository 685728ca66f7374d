#pragma once

// Each block format, described once for every backend.
//
// A description unpacks one group of 32 consecutive values. It is written over a `Lanes` type, which holds 32 bytes in
// whatever way suits the machine: an array (plain_lanes.h), a SIMD register, or eight GPU registers. `Lanes` provides:
//
//   Bytes                          32 bytes
//   load<Align>(p)                 the 32 bytes at p, which is aligned to Align
//   nibbles<Align>(p)              the low nibbles of the 16 bytes at p, then their high nibbles
//   field(bytes, shift, mask)      (byte >> shift) & mask, where mask keeps no bit beyond the byte's own
//   spread(bits)                   byte i is bit i of a 32-bit word
//   join(low, high)                low | high << 4
//   minus(bytes, n)                byte - n, for bytes and n below 128
//   lookup(bytes, table)           table[byte], for bytes below 16
//   word<Align>(p)                 the 32-bit word at p
//   half(p)                        the IEEE half-precision number at p

#include <cstdint>

#include "base/portable.h"
#include "quant/format.h"

namespace headway::quant {

inline constexpr int kGroup = 32;

/// Value i is `scale[i / 16] * int8(codes[i]) + offset`.
template <class Lanes>
struct Group {
  typename Lanes::Bytes codes;
  float scale[2];
  float offset;
};

/// Sixteen signed bytes, lowest first.
struct Codebook {
  std::uint32_t words[4];
};

enum Trait : std::uint8_t {
  kSigned = 1,     // codes may be negative; other codes are below 32
  kOffset = 2,     // the offset may differ from zero
  kTwoScales = 4,  // the halves of a group may differ in scale
};

template <Format F, int Values, int Size, int Traits>
struct Layout {
  static constexpr Format kFormat = F;
  static constexpr int kValues = Values;
  static constexpr int kBytes = Size;
  static constexpr int kGroups = Values / kGroup;
  static constexpr bool kIsFloat = Values == 1;
  static constexpr bool kIsSigned = (Traits & kSigned) != 0;
  static constexpr bool kHasOffset = (Traits & kOffset) != 0;
  static constexpr bool kHasTwoScales = (Traits & kTwoScales) != 0;
};

struct F32 : Layout<Format::f32, 1, 4, 0> {};
struct F16 : Layout<Format::f16, 1, 2, 0> {};
struct BF16 : Layout<Format::bf16, 1, 2, 0> {};

/// scale, 32 bytes
struct Q8_0 : Layout<Format::q8_0, 32, 34, kSigned> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned /*group*/) {
    const float scale = L::half(block);
    return {L::template load<2>(block + 2), {scale, scale}, 0};
  }
};

/// scale, 32 nibbles centred on 8
struct Q4_0 : Layout<Format::q4_0, 32, 18, kOffset> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned /*group*/) {
    const float scale = L::half(block);
    return {L::template nibbles<2>(block + 2), {scale, scale}, -8 * scale};
  }
};

/// scale, 32 fifth bits, 32 nibbles; centred on 16
struct Q5_0 : Layout<Format::q5_0, 32, 22, kOffset> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned /*group*/) {
    const float scale = L::half(block);
    const auto high = L::spread(L::template word<2>(block + 2));
    return {L::join(L::template nibbles<2>(block + 6), high), {scale, scale}, -16 * scale};
  }
};

/// scale, offset, 32 fifth bits, 32 nibbles
struct Q5_1 : Layout<Format::q5_1, 32, 24, kOffset> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned /*group*/) {
    const float scale = L::half(block);
    const auto high = L::spread(L::template word<4>(block + 4));
    return {L::join(L::template nibbles<8>(block + 8), high), {scale, scale}, L::half(block + 2)};
  }
};

/// scale, 32 nibbles that index a fixed table
struct IQ4_NL : Layout<Format::iq4_nl, 32, 18, kSigned> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned /*group*/) {
    // -127 -104 -83 -65, -49 -35 -22 -10, 1 13 25 38, 53 69 89 113
    constexpr Codebook kLevels{{0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535}};
    const float scale = L::half(block);
    return {L::lookup(L::template nibbles<2>(block + 2), kLevels), {scale, scale}, 0};
  }
};

/// The 16 bytes that begin a Q4_K or Q5_K block: a unit for scales, a unit for minimums, and six bits of each for
/// eight groups. Groups 0 to 3 have theirs in the first two words; groups 4 to 7 have four bits in the third word and
/// two more in the spare bits of the first two.
template <class L>
HEADWAY_PORTABLE Group<L> with_k_header(typename L::Bytes codes, const std::uint8_t* block, unsigned group) {
  const unsigned shift = group % 4 * 8;
  const std::uint32_t scales = L::template word<4>(block + 4) >> shift;
  const std::uint32_t minimums = L::template word<4>(block + 8) >> shift;
  const std::uint32_t both = L::template word<4>(block + 12) >> shift;
  const std::uint32_t steps = group < 4 ? scales & 63 : (both & 15) | (scales >> 2 & 48);
  const std::uint32_t minimum = group < 4 ? minimums & 63 : (both >> 4 & 15) | (minimums >> 2 & 48);
  const float scale = L::half(block) * static_cast<float>(steps);
  return {codes, {scale, scale}, -L::half(block + 2) * static_cast<float>(minimum)};
}

/// header, then 32 bytes for each pair of groups
struct Q4_K : Layout<Format::q4_k, 256, 144, kOffset> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group) {
    const auto low = L::field(L::template load<16>(block + 16 + group / 2 * 32), group % 2 * 4, 15);
    return with_k_header<L>(low, block, group);
  }
};

/// header, 32 bytes with a fifth bit for each group, then nibbles as in Q4_K
struct Q5_K : Layout<Format::q5_k, 256, 176, kOffset> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group) {
    const auto low = L::field(L::template load<16>(block + 48 + group / 2 * 32), group % 2 * 4, 15);
    const auto high = L::field(L::template load<16>(block + 16), group, 1);
    return with_k_header<L>(L::join(low, high), block, group);
  }
};

/// 128 bytes of nibbles, 64 of bit pairs, 16 signed scales, their unit; centred on 32
struct Q6_K : Layout<Format::q6_k, 256, 210, kSigned | kTwoScales> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group) {
    const unsigned half = group / 4;
    const unsigned quarter = group % 4;
    const auto low = L::field(L::template load<2>(block + half * 64 + quarter % 2 * 32), quarter / 2 * 4, 15);
    const auto high = L::field(L::template load<2>(block + 128 + half * 32), quarter * 2, 3);
    const auto* steps = reinterpret_cast<const std::int8_t*>(block + 192 + group * 2);
    const float unit = L::half(block + 208);
    return {L::minus(L::join(low, high), 32),
            {unit * static_cast<float>(steps[0]), unit * static_cast<float>(steps[1])},
            0};
  }
};

/// Unpacks group number `group` of the row at `row`.
template <class Block, class Lanes>
HEADWAY_PORTABLE Group<Lanes> unpack(const std::uint8_t* row, unsigned group) {
  return Block::template unpack<Lanes>(row + group / Block::kGroups * Block::kBytes, group % Block::kGroups);
}

/// Calls `function` with a value of the type that describes `format`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class Function>
HEADWAY_PORTABLE auto with_format(Format format, Function&& function) {
  switch (format) {
    case Format::f16: return function(F16{});
    case Format::bf16: return function(BF16{});
    case Format::q4_0: return function(Q4_0{});
    case Format::q5_0: return function(Q5_0{});
    case Format::q5_1: return function(Q5_1{});
    case Format::q8_0: return function(Q8_0{});
    case Format::q4_k: return function(Q4_K{});
    case Format::q5_k: return function(Q5_K{});
    case Format::q6_k: return function(Q6_K{});
    case Format::iq4_nl: return function(IQ4_NL{});
    case Format::f32: break;
  }
  return function(F32{});
}

}  // namespace headway::quant
