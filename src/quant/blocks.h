#pragma once

// Each block format, described once for every backend, in the terms of group.h.

#include <cstdint>

#include "quant/codebook_blocks.h"
#include "quant/group.h"

namespace headway::quant {

struct F32 : Layout<Format::f32, 1, 4, 0> {};
struct F16 : Layout<Format::f16, 1, 2, 0> {};
struct BF16 : Layout<Format::bf16, 1, 2, 0> {};

/// scale, 32 bytes
struct Q8_0 : Layout<Format::q8_0, 32, 34, kSigned> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    return scaled<L>(L::template load<2>(block, 2), L::half(block));
  }
};

/// scale, 32 nibbles centred on 8
struct Q4_0 : Layout<Format::q4_0, 32, 18, kOffset, 4> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    const Real<L> scale = L::half(block);
    return scaled<L>(L::template nibbles<2>(block, 2), scale, -8 * scale);
  }
};

/// scale, offset, 32 nibbles
struct Q4_1 : Layout<Format::q4_1, 32, 20, kOffset, 4> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    return scaled<L>(L::template nibbles<4>(block, 4), L::half(block), L::half(block + 2));
  }
};

/// scale, 32 fifth bits, 32 nibbles; centred on 16
struct Q5_0 : Layout<Format::q5_0, 32, 22, kOffset, 5> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    const Real<L> scale = L::half(block);
    const auto high = L::spread(L::template word<2>(block, 2));
    return scaled<L>(L::template join<4>(L::template nibbles<2>(block, 6), high), scale, -16 * scale);
  }
};

/// scale, offset, 32 fifth bits, 32 nibbles
struct Q5_1 : Layout<Format::q5_1, 32, 24, kOffset, 5> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    const Real<L> scale = L::half(block);
    const auto high = L::spread(L::template word<4>(block, 4));
    return scaled<L>(L::template join<4>(L::template nibbles<8>(block, 8), high), scale, L::half(block + 2));
  }
};

/// -127 -104 -83 -65, -49 -35 -22 -10, 1 13 25 38, 53 69 89 113
HEADWAY_PORTABLE constexpr Levels iq4_levels() { return {{0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535}}; }

/// scale, 32 nibbles that name levels
struct IQ4_NL : Layout<Format::iq4_nl, 32, 18, kSigned> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned /*group*/) {
    return scaled<L>(L::template levels<2>(block, 2, iq4_levels()), L::half(block));
  }
};

/// unit, the two high bits of 8 scales centred on 32, their low nibbles, then each group's nibbles as in IQ4_NL
struct IQ4_XS : Layout<Format::iq4_xs, 256, 136, kSigned> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const Word<L> low = L::template word<4>(block, 4) >> group * 4 & 15;
    const Word<L> high = L::pair(block + 2) >> group * 2 & 3;
    return scaled<L>(L::template levels<8>(block, 8 + group * 16, iq4_levels()),
                     L::half(block) * centred<L>(low | high << 4, 32));
  }
};

/// scale, 64 pairs of bits centred on 1
struct Q2_0 : Layout<Format::q2_0, 64, 18, kOffset, 2> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const Real<L> scale = L::half(block);
    return scaled<L>(L::template pairs<2>(block, 2 + group * 8), scale, -scale);
  }
};

/// 16 bytes with a scale under a minimum, 32 bytes of bit pairs for each four groups, the units of scales and minimums
struct Q2_K : Layout<Format::q2_k, 256, 84, kOffset | kTwoScales, 2> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const auto both = static_cast<typename L::Signed>(L::pair(block + group * 2));
    const auto times = [=](Real<L> unit, int shift) { return unit * static_cast<Real<L>>(both >> shift & 15); };
    const Real<L> unit = L::half(block + 80);
    const Real<L> offset_unit = -L::half(block + 82);
    return {L::field(L::template load<4>(block, 16 + group / 4 * 32), group % 4 * 2, 3),
            {times(unit, 0), times(unit, 8)},
            {times(offset_unit, 4), times(offset_unit, 12)}};
  }
};

/// 32 bytes with a third bit for each group, bit pairs as in Q2_K, the low nibbles of 16 scales centred on 32, their
/// two high bits, their unit; centred on 4
struct Q3_K : Layout<Format::q3_k, 256, 110, kSigned | kTwoScales, 3> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const auto low = L::template load<2>(block, 32 + group / 4 * 32);
    const auto high = L::field(L::template load<2>(block, 0), group, 1);
    const Word<L> first = L::template word<2>(block, 96);
    const Word<L> second = L::template word<2>(block, 100);
    const Word<L> nibbles = (group % 4 < 2 ? first : second) >> (group % 2 * 16 + group / 4 * 4);
    const Word<L> tops = L::template word<2>(block, 104) >> (group % 2 * 16 + group / 2 * 2);
    const Word<L> steps = (nibbles & 0x0f0f) | (tops & 0x0303) << 4;
    const Real<L> unit = L::half(block + 108);
    return {L::template join_centred<2, 4>(low, group % 4 * 2, high),
            {unit * centred<L>(steps & 255, 32), unit * centred<L>(steps >> 8, 32)},
            {}};
  }
};

/// The 16 bytes that begin a Q4_K or Q5_K block: a unit for scales, a unit for minimums, and six bits of each for
/// eight groups. Groups 0 to 3 have theirs in the first two words; groups 4 to 7 have four bits in the third word and
/// two more in the spare bits of the first two.
template <class L>
HEADWAY_PORTABLE Group<L> with_k_header(typename L::Bytes codes, Place<L> block, unsigned group) {
  const unsigned shift = group % 4 * 8;
  const Word<L> scales = L::template word<4>(block, 4) >> shift;
  const Word<L> minimums = L::template word<4>(block, 8) >> shift;
  const Word<L> both = L::template word<4>(block, 12) >> shift;
  const Word<L> steps = group < 4 ? scales & 63 : (both & 15) | (scales >> 2 & 48);
  const Word<L> minimum = group < 4 ? minimums & 63 : (both >> 4 & 15) | (minimums >> 2 & 48);
  const Real<L> scale = L::half(block) * static_cast<Real<L>>(steps);
  return scaled<L>(codes, scale, -L::half(block + 2) * static_cast<Real<L>>(minimum));
}

/// header, then 32 bytes for each pair of groups
struct Q4_K : Layout<Format::q4_k, 256, 144, kOffset, 4> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const auto low = L::field(L::template load<16>(block, 16 + group / 2 * 32), group % 2 * 4, 15);
    return with_k_header<L>(low, block, group);
  }
};

/// header, 32 bytes with a fifth bit for each group, then nibbles as in Q4_K
struct Q5_K : Layout<Format::q5_k, 256, 176, kOffset, 5> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const auto low = L::field(L::template load<16>(block, 48 + group / 2 * 32), group % 2 * 4, 15);
    const auto high = L::field(L::template load<16>(block, 16), group, 1);
    return with_k_header<L>(L::template join<4>(low, high), block, group);
  }
};

/// 128 bytes of nibbles, 64 of bit pairs, 16 signed scales, their unit; centred on 32
struct Q6_K : Layout<Format::q6_k, 256, 210, kSigned | kTwoScales, 6> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group) {
    const unsigned half = group / 4;
    const unsigned quarter = group % 4;
    const auto low = L::template load<2>(block, half * 64 + quarter % 2 * 32);
    const auto high = L::field(L::template load<2>(block, 128 + half * 32), quarter * 2, 3);
    const Place<L> steps = block + 192 + group * 2;
    const Real<L> unit = L::half(block + 208);
    return {L::template join_centred<4, 32>(low, quarter / 2 * 4, high),
            {unit * L::signed_byte(steps), unit * L::signed_byte(steps + 1)},
            {}};
  }
};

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
    case Format::iq4_xs: return function(IQ4_XS{});
    case Format::q4_1: return function(Q4_1{});
    case Format::q2_0: return function(Q2_0{});
    case Format::q2_k: return function(Q2_K{});
    case Format::q3_k: return function(Q3_K{});
    case Format::iq3_s: return function(IQ3_S{});
    case Format::iq3_xxs: return function(IQ3_XXS{});
    case Format::iq2_s: return function(IQ2_S{});
    case Format::iq2_xs: return function(IQ2_XS{});
    case Format::iq2_xxs: return function(IQ2_XXS{});
    case Format::iq1_m: return function(IQ1_M{});
    case Format::iq1_s: return function(IQ1_S{});
    case Format::f32: break;
  }
  return function(F32{});
}

}  // namespace headway::quant
