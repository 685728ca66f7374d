#pragma once

// The block formats whose codes index a codebook. Each holds 256 values, and all but IQ1_M begin with the unit of their
// scales. A scale is stored as n for the odd number 2n + 1.
//
// They are described in two steps, so that a CPU can take the first for all of a block's groups at once: `choose` finds
// a group's indices and signs by arithmetic on 32-bit words, and `unpack` looks them up and scales them.

#include <cstdint>

#include "quant/codebooks.h"
#include "quant/group.h"

namespace headway::quant {

/// The entries that make up a group.
template <class L, int Count>
struct Choice {
  static constexpr int kWords = Count / 2;

  /// Of each four indices, one word has the first and the third, and the next word has the other two.
  HEADWAY_PORTABLE static constexpr int word_of(int index) { return index / 4 * 2 + index % 2; }
  HEADWAY_PORTABLE static constexpr int half_of(int index) { return index / 2 % 2; }
  HEADWAY_PORTABLE Word<L> operator[](int index) const { return words[word_of(index)] >> half_of(index) * 16 & 0xffff; }

  Word<L> words[kWords];
  Word<L> signs;
};

/// Four indices. Index i is byte i of `low`, under bits of `high` from i · Stride on; `high` is below 2¹⁶.
template <class L, class Book, int Stride = 0>
HEADWAY_PORTABLE Choice<L, 4> four(Word<L> low, Word<L> high = 0, Word<L> signs = 0) {
  constexpr std::uint32_t kHighBits = Book::kHighMask * 0x01000100;
  const Word<L> twice = high | high << (16 - 2 * Stride);
  return {
      {(low & 0x00ff00ff) | (twice << 8 & kHighBits), (low >> 8 & 0x00ff00ff) | (twice << (8 - Stride) & kHighBits)},
      signs};
}

/// The same for eight indices, whose low bytes are at `at`.
template <class L, class Book, int Stride = 0>
HEADWAY_PORTABLE Choice<L, 8> eight(Place<L> block, unsigned at, Word<L> high, Word<L> signs) {
  const Choice<L, 4> first = four<L, Book, Stride>(L::template word<2>(block, at), high);
  const Choice<L, 4> second = four<L, Book, Stride>(L::template word<2>(block, at + 4), high >> 4 * Stride);
  return {{first.words[0], first.words[1], second.words[0], second.words[1]}, signs};
}

template <class L>
HEADWAY_PORTABLE Real<L> odd(Word<L> n) {
  return centred<L>(2 * n + 1);
}

/// Each byte of `sevens` has seven signs. The eighth is the one that makes their number even.
template <class L>
HEADWAY_PORTABLE Word<L> with_eighth_signs(Word<L> sevens) {
  Word<L> parity = sevens ^ sevens << 4;
  parity = parity ^ parity << 2;
  parity = parity ^ parity << 1;
  return sevens | (parity & 0x80808080);
}

/// A group's signs, from the lowest 28 bits of a word.
template <class L>
HEADWAY_PORTABLE Word<L> packed_signs(Word<L> word) {
  const Word<L> halves = (word & 0x3fff) | (word << 2 & 0x3fff0000);
  return with_eighth_signs<L>(halves + (halves & 0x3f803f80));
}

/// unit, then for each group 4 indices and a word of 28 signs and a scale
struct IQ2_XXS : Layout<Format::iq2_xxs, 256, 66, kSigned, 7, Iq2XxsBook> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 4> choose(Place<L> block, unsigned group) {
    return four<L, Book>(L::template word<2>(block, 2 + group * 8), 0,
                         packed_signs<L>(L::template word<2>(block, 6 + group * 8)));
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 4>& chosen, const L& lanes) {
    const Word<L> steps = L::template word<2>(block, 6 + group * 8) >> 28;
    return scaled<L>(lanes.template entries<Book>(chosen, chosen.signs), L::half(block) * 0.125F * odd<L>(steps));
  }
};

/// A group with a nibble of `steps` for the scale of each half.
template <class L>
HEADWAY_PORTABLE Group<L> with_iq2_scales(const typename L::Bytes& codes, Place<L> block, Word<L> steps) {
  const Real<L> unit = L::half(block) * 0.125F;
  return {codes, {unit * odd<L>(steps & 15), unit * odd<L>(steps >> 4)}, {}};
}

/// unit, 32 pairs of bytes with an index of 9 bits under 7 signs, 16 scales
struct IQ2_XS : Layout<Format::iq2_xs, 256, 74, kSigned | kTwoScales, 7, Iq2XsBook> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 4> choose(Place<L> block, unsigned group) {
    const Word<L> low = L::template word<2>(block, 2 + group * 8);
    const Word<L> high = L::template word<2>(block, 6 + group * 8);
    const Word<L> evens = (low & 0xffff) | high << 16;
    const Word<L> odds = low >> 16 | (high & 0xffff0000);
    return {{evens & 0x01ff01ff, odds & 0x01ff01ff},
            with_eighth_signs<L>((evens >> 9 & 0x007f007f) | (odds >> 1 & 0x7f007f00))};
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 4>& chosen, const L& lanes) {
    return with_iq2_scales<L>(lanes.template entries<Book>(chosen, chosen.signs), block, L::byte(block + 66 + group));
  }
};

/// unit, the low bytes of 32 indices, 256 signs, the indices' two high bits, 16 scales
struct IQ2_S : Layout<Format::iq2_s, 256, 82, kSigned | kTwoScales, 7, Iq2SBook> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 4> choose(Place<L> block, unsigned group) {
    return four<L, Book, 2>(L::template word<2>(block, 2 + group * 4), L::byte(block + 66 + group),
                            L::template word<2>(block, 34 + group * 4));
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 4>& chosen, const L& lanes) {
    return with_iq2_scales<L>(lanes.template entries<Book>(chosen, chosen.signs), block, L::byte(block + 74 + group));
  }
};

/// unit, 64 indices, then for each group a word of 28 signs and a scale
struct IQ3_XXS : Layout<Format::iq3_xxs, 256, 98, kSigned, 7, Iq3XxsBook> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 8> choose(Place<L> block, unsigned group) {
    return eight<L, Book>(block, 2 + group * 8, 0, packed_signs<L>(L::template word<2>(block, 66 + group * 4)));
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 8>& chosen, const L& lanes) {
    const Word<L> steps = L::template word<2>(block, 66 + group * 4) >> 28;
    return scaled<L>(lanes.template entries<Book>(chosen, chosen.signs), L::half(block) * 0.25F * odd<L>(steps));
  }
};

/// unit, the low bytes of 64 indices, their high bits, 256 signs, 8 scales
struct IQ3_S : Layout<Format::iq3_s, 256, 110, kSigned, 5, Iq3SBook> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 8> choose(Place<L> block, unsigned group) {
    return eight<L, Book, 1>(block, 2 + group * 8, L::byte(block + 66 + group),
                             L::template word<2>(block, 74 + group * 4));
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 8>& chosen, const L& lanes) {
    const Word<L> steps = L::template word<2>(block, 106) >> group * 4 & 15;
    return scaled<L>(lanes.template entries<Book>(chosen, chosen.signs), L::half(block) * odd<L>(steps));
  }
};

/// unit, the low bytes of 32 indices, then 16 bits for each group: three more of each index, a scale, and whether the
/// values are lowered or raised by an eighth
struct IQ1_S : Layout<Format::iq1_s, 256, 50, kOffset, 5, Iq1Book> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 4> choose(Place<L> block, unsigned group) {
    return four<L, Book, 3>(L::template word<2>(block, 2 + group * 4), L::pair(block + 34 + group * 2));
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 4>& chosen, const L& lanes) {
    const Word<L> rest = L::pair(block + 34 + group * 2);
    const Real<L> scale = L::half(block) * 0.125F * odd<L>(rest >> 12 & 7);
    return scaled<L>(lanes.template entries<Book>(chosen), scale, -scale * odd<L>(3 + (rest >> 15)));
  }
};

/// the low bytes of 32 indices; for each a nibble with three more bits and whether its values are lowered or raised by
/// an eighth; then four times 16 bits, each with four scales under a nibble of their unit
struct IQ1_M : Layout<Format::iq1_m, 256, 56, kSigned | kTwoScales, 5, Iq1Book> {
  template <class L>
  HEADWAY_PORTABLE static Choice<L, 4> choose(Place<L> block, unsigned group) {
    const Word<L> rest = L::pair(block + 32 + group * 2);
    const Word<L> lowered = (rest | rest << 8) & 0x00880088;
    // In place of signs, a byte for each entry: 2 if it is raised.
    return four<L, Book, 4>(L::template word<4>(block, group * 4), rest, ~(lowered >> 2 | lowered << 2) & 0x02020202);
  }

  template <class L>
  HEADWAY_PORTABLE static Group<L> unpack(Place<L> block, unsigned group, const Choice<L, 4>& chosen, const L& lanes) {
    const Word<L> low = L::template word<4>(block, 48);
    const Word<L> high = L::template word<4>(block, 52);
    const Real<L> unit =
        L::to_float((low >> 12 & 0xf) | (low >> 24 & 0xf0) | (high >> 4 & 0xf00) | (high >> 16 & 0xf000)) * 0.125F;
    const Word<L> steps = (group < 4 ? low : high) >> (group % 4 / 2 * 16 + group % 2 * 6);
    return {L::minus(L::plus(lanes.template entries<Book>(chosen), chosen.signs), 9),
            {unit * odd<L>(steps & 7), unit * odd<L>(steps >> 3 & 7)},
            {}};
  }
};

}  // namespace headway::quant
