// The steps from which a block format is unpacked into registers.

#if defined(HEADWAY_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_LANES_INL_H
#undef HEADWAY_CPU_LANES_INL_H
#else
#define HEADWAY_CPU_LANES_INL_H
#endif

#include "cpu/simd/codebooks-inl.h"
#include "cpu/simd/words-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The `Lanes` of quant/group.h, with a row of the matrix in each lane: 32 bytes of each are eight registers.
///
/// The templates there have no target of their own, so nothing here can be forced inline into them. Instead, the
/// kernels that use them are flattened.
struct Lanes {
  using Word = Words;
  using Signed = Words;
  using Real = Reals;

  /// A byte of a stretch of the rows, whose words have been transposed.
  struct Place {
    Place operator+(unsigned bytes) const { return {words, offset + bytes}; }

    const Words* words;
    unsigned offset;
  };

  struct Bytes {
    Bytes() = default;
    /// The compiler would copy so large a struct through memory.
    Bytes(const Bytes& other) {
#pragma GCC unroll 8
      for (int quad = 0; quad < kQuads; ++quad) quads[quad].lanes = other.quads[quad].lanes;
    }

    Words quads[kQuads];
  };

  template <int Align>
  static Words word(Place block, unsigned at) {
    const unsigned offset = block.offset + at;
    const Words* words = block.words + offset / 4;
    if (offset % 4 == 0) return words[0];
#if HEADWAY_HAS_VBMI
    return ByteLanes{_mm512_shrdi_epi32(words[0].lanes.raw, words[1].lanes.raw, 16)};
#else
    return words[0] >> 16 | words[1] << 16;
#endif
  }

  static Words byte(Place at) { return from(at) & 255; }
  static Words pair(Place at) { return at.offset % 4 == 0 ? at.words[at.offset / 4] & 0xffff : from(at); }

  static Reals signed_byte(Place at) {
    const Words topmost = at.words[at.offset / 4] << (24 - at.offset % 4 * 8);
    return Reals(Words(hn::ShiftRight<24>(hn::BitCast(kInts, topmost.lanes))));
  }

  static Reals to_float(Words bits) {
    const auto narrow = hn::TruncateTo(hn::Rebind<std::uint16_t, FloatTag>(), bits.lanes);
    return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>(), narrow));
  }

  static Reals half(Place at) { return to_float(from(at)); }

  template <int Align>
  static Bytes load(Place block, unsigned at) {
    return each([&](unsigned quad) HWY_ATTR { return word<Align>(block, at + 4 * quad); });
  }

  template <int Align>
  static Bytes nibbles(Place block, unsigned at) {
    return each([&](unsigned quad)
                    HWY_ATTR { return word<Align>(block, at + quad % 4 * 4) >> quad / 4 * 4 & 15 * kEveryByte; });
  }

  template <int Align>
  static Bytes levels(Place block, unsigned at, const quant::Levels& table) {
    const Bytes names = nibbles<Align>(block, at);
    const Words all = hn::Dup128VecFromValues(kWords, table.words[0], table.words[1], table.words[2], table.words[3]);
    return each([&](unsigned quad) HWY_ATTR { return hn::TableLookupBytes(all.bytes(), names.quads[quad].bytes()); });
  }

  template <int Align>
  static Bytes pairs(Place block, unsigned at) {
    return each([&](unsigned quad) HWY_ATTR {
      const Words packed = word<Align>(block, at + quad / 4 * 4);
#if HEADWAY_HAS_VBMI
      return bits_from(packed, quad % 4 * 8 * kEveryByte + 0x06040200) & 3 * kEveryByte;
#else
      // Each pair gets a byte whose low nibble holds it, and a table lowers the upper pairs.
      const hn::Repartition<std::uint16_t, FloatTag> halves;
      const Words two = packed >> quad / 2 % 2 * 16;
      const Words nibbles = hn::OddEven(hn::BitCast(halves, (two << 12).lanes), hn::BitCast(halves, two.lanes));
      const Words apart = permute(nibbles, 0x02020000 + quad % 2 * kEveryByte) & 0x0c030c03;
      const Words lowered = hn::Dup128VecFromValues(kWords, 0x03020100, 1, 2, 3);
      return hn::TableLookupBytes(lowered.bytes(), apart.bytes());
#endif
    });
  }

  static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](unsigned quad) HWY_ATTR { return bytes.quads[quad] >> shift & mask * kEveryByte; });
  }

  static Bytes spread(Words bits) {
    return each([&](unsigned quad) HWY_ATTR { return hn::IfThenElseZero(quad_bits(bits, quad), hn::Set(kBytes, 1)); });
  }

  template <int Shift>
  static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](unsigned quad) HWY_ATTR { return low.quads[quad] | high.quads[quad] << Shift; });
  }

  template <int Shift, int Centre>
  static Bytes join_centred(const Bytes& bytes, unsigned shift, const Bytes& high) {
    return minus(join<Shift>(field(bytes, shift, (1 << Shift) - 1), high), Centre);
  }

  static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](unsigned quad) HWY_ATTR { return hn::Sub(bytes.quads[quad].bytes(), hn::Set(kBytes, n)); });
  }

  static Bytes plus(const Bytes& bytes, Words amounts) {
    return each([&](unsigned quad) HWY_ATTR { return bytes.quads[quad] + permute(amounts, quad / 2 * kEveryByte); });
  }

  template <class Book, int Count>
  static Bytes entries(const quant::Choice<Lanes, Count>& chosen) {
    Bytes out;
    four_entries<Book>(chosen.words, out.quads);
    if constexpr (Count == 8) four_entries<Book>(chosen.words + 2, out.quads + 4);
    return out;
  }

  template <class Book, int Count>
  static Bytes entries(const quant::Choice<Lanes, Count>& chosen, Words signs) {
    Bytes out;
    four_signed_entries<Book>(chosen.words, signs, 0, out.quads);
    if constexpr (Count == 8) four_signed_entries<Book>(chosen.words + 2, signs, 4, out.quads + 4);
    return out;
  }

 private:
  /// The rest of the word that has this byte.
  static Words from(Place at) { return at.words[at.offset / 4] >> at.offset % 4 * 8; }

  template <class Function>
  static Bytes each(Function quad_at) {
    Bytes out;
#pragma GCC unroll 8
    for (unsigned quad = 0; quad < kQuads; ++quad) out.quads[quad] = quad_at(quad);
    return out;
  }
};

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
