#pragma once

// The block formats whose codes index a codebook. Each holds 256 values, and all but IQ1_M begin with the unit of their
// scales. A scale is stored as n for the odd number 2n + 1.

#include <cstdint>

#include "quant/codebooks.h"
#include "quant/group.h"

namespace headway::quant {

HEADWAY_PORTABLE float odd(std::uint32_t n) { return static_cast<float>(static_cast<int>(2 * n + 1)); }

/// Each byte of `sevens` has seven signs. The eighth is the one that makes their number even.
HEADWAY_PORTABLE std::uint32_t with_eighth_signs(std::uint32_t sevens) {
  std::uint32_t parity = sevens ^ sevens << 4;
  parity ^= parity << 2;
  parity ^= parity << 1;
  return sevens | (parity & 0x80808080);
}

/// A group's signs, from the lowest 28 bits of a word.
HEADWAY_PORTABLE std::uint32_t packed_signs(std::uint32_t word) {
  const std::uint32_t halves = (word & 0x3fff) | (word << 2 & 0x3fff0000);
  return with_eighth_signs(halves + (halves & 0x3f803f80));
}

/// unit, then for each group 4 indices and a word of 28 signs and a scale
struct IQ2_XXS : Layout<Format::iq2_xxs, 256, 66, kSigned, Iq2XxsBook> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const std::uint8_t* own = block + 2 + group * 8;
    const std::uint32_t rest = L::template word<2>(own + 4);
    return scaled<L>(lanes.template entries<Book>(L::template indices<Book, 0>(own, 0), packed_signs(rest)),
                     L::half(block) * 0.125F * odd(rest >> 28));
  }
};

/// A group with a nibble of `steps` for the scale of each half.
template <class L>
HEADWAY_PORTABLE Group<L> with_iq2_scales(const typename L::Bytes& codes, const std::uint8_t* block, unsigned steps) {
  const float unit = L::half(block) * 0.125F;
  return {codes, {unit * odd(steps & 15), unit * odd(steps >> 4)}, {}};
}

/// unit, 32 pairs of bytes with an index of 9 bits under 7 signs, 16 scales
struct IQ2_XS : Layout<Format::iq2_xs, 256, 74, kSigned | kTwoScales, Iq2XsBook> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const std::uint32_t low = L::template word<2>(block + 2 + group * 8);
    const std::uint32_t high = L::template word<2>(block + 6 + group * 8);
    const auto index = [=](int i) { return (i < 2 ? low : high) >> i % 2 * 16 & 511; };
    const std::uint32_t sevens =
        (low >> 9 & 0x7f) | (low >> 17 & 0x7f00) | (high << 7 & 0x7f0000) | (high >> 1 & 0x7f000000);
    return with_iq2_scales<L>(lanes.template entries<Book>(index, with_eighth_signs(sevens)), block, block[66 + group]);
  }
};

/// unit, the low bytes of 32 indices, 256 signs, the indices' two high bits, 16 scales
struct IQ2_S : Layout<Format::iq2_s, 256, 82, kSigned | kTwoScales, Iq2SBook> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const auto index = L::template indices<Book, 2>(block + 2 + group * 4, block[66 + group]);
    const std::uint32_t signs = L::template word<2>(block + 34 + group * 4);
    return with_iq2_scales<L>(lanes.template entries<Book>(index, signs), block, block[74 + group]);
  }
};

/// unit, 64 indices, then for each group a word of 28 signs and a scale
struct IQ3_XXS : Layout<Format::iq3_xxs, 256, 98, kSigned, Iq3XxsBook> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const auto index = L::template indices<Book, 0>(block + 2 + group * 8, 0);
    const std::uint32_t rest = L::template word<2>(block + 66 + group * 4);
    return scaled<L>(lanes.template entries<Book>(index, packed_signs(rest)), L::half(block) * 0.25F * odd(rest >> 28));
  }
};

/// unit, the low bytes of 64 indices, their high bits, 256 signs, 8 scales
struct IQ3_S : Layout<Format::iq3_s, 256, 110, kSigned, Iq3SBook> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const auto index = L::template indices<Book, 1>(block + 2 + group * 8, block[66 + group]);
    const std::uint32_t signs = L::template word<2>(block + 74 + group * 4);
    const std::uint32_t steps = L::template word<2>(block + 106) >> group * 4 & 15;
    return scaled<L>(lanes.template entries<Book>(index, signs), L::half(block) * odd(steps));
  }
};

/// unit, the low bytes of 32 indices, then 16 bits for each group: three more of each index, a scale, and whether the
/// values are lowered or raised by an eighth
struct IQ1_S : Layout<Format::iq1_s, 256, 50, kOffset, Iq1Book> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const std::uint32_t rest = L::pair(block + 34 + group * 2);
    const auto index = L::template indices<Book, 3>(block + 2 + group * 4, rest);
    const float scale = L::half(block) * 0.125F * odd(rest >> 12 & 7);
    return scaled<L>(lanes.template entries<Book>(index), scale, -scale * odd(3 + (rest >> 15)));
  }
};

/// the low bytes of 32 indices; for each a nibble with three more bits and whether its values are lowered or raised by
/// an eighth; then four times 16 bits, each with four scales under a nibble of their unit
struct IQ1_M : Layout<Format::iq1_m, 256, 56, kSigned | kTwoScales, Iq1Book> {
  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(const std::uint8_t* block, unsigned group, const L& lanes) {
    const std::uint32_t rest = L::pair(block + 32 + group * 2);
    const auto levels = lanes.template entries<Book>(L::template indices<Book, 4>(block + group * 4, rest));
    const std::uint32_t halves = (rest | rest << 8) & 0x00880088;
    const std::uint32_t twice_raised = ~(halves >> 2 | halves << 2) & 0x02020202;

    const std::uint32_t low = L::template word<4>(block + 48);
    const std::uint32_t high = L::template word<4>(block + 52);
    const float unit =
        L::to_float((low >> 12 & 0xf) | (low >> 24 & 0xf0) | (high >> 4 & 0xf00) | (high >> 16 & 0xf000)) * 0.125F;
    const std::uint32_t steps = (group < 4 ? low : high) >> (group % 4 / 2 * 16 + group % 2 * 6);
    return {L::minus(L::plus(levels, twice_raised), 9), {unit * odd(steps & 7), unit * odd(steps >> 3 & 7)}, {}};
  }
};

}  // namespace headway::quant
