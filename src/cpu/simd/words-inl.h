// Registers that act as the numbers in which quant/ describes its formats. Each lane belongs to a row of the matrix.

#if defined(HEADWAY_CPU_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_WORDS_INL_H
#undef HEADWAY_CPU_WORDS_INL_H
#else
#define HEADWAY_CPU_WORDS_INL_H
#endif

#include <cstdint>

#include "cpu/simd/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

constexpr hn::RebindToUnsigned<FloatTag> kWords;
constexpr hn::Repartition<std::uint8_t, FloatTag> kBytes;
using ByteLanes = hn::Vec<decltype(kBytes)>;

/// Whether registers have 64 bytes, and can be tables of bytes.
#define HEADWAY_HAS_VBMI (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL)

// NOLINTBEGIN(*-explicit-constructor): numbers become registers wherever the two meet
struct Words {
  Words() = default;
  Words(std::uint32_t value) : lanes(hn::Set(kWords, value)) {}
  template <class Register>
    requires requires { typename hn::DFromV<Register>; }
  Words(Register bits) : lanes(hn::BitCast(kWords, bits)) {}

  [[nodiscard]] ByteLanes bytes() const { return hn::BitCast(kBytes, lanes); }

  hn::Vec<decltype(kWords)> lanes;
};

struct Reals {
  Reals() = default;
  Reals(float value) : lanes(splat(value)) {}
  Reals(Floats values) : lanes(values) {}
  explicit Reals(Words signed_words) : lanes(hn::ConvertTo(kFloats, hn::BitCast(kInts, signed_words.lanes))) {}

  Floats lanes;
};
// NOLINTEND(*-explicit-constructor)

inline Words operator~(Words a) { return hn::Not(a.lanes); }
inline Words operator&(Words a, Words b) { return hn::And(a.lanes, b.lanes); }
inline Words operator|(Words a, Words b) { return hn::Or(a.lanes, b.lanes); }
inline Words operator^(Words a, Words b) { return hn::Xor(a.lanes, b.lanes); }
inline Words operator+(Words a, Words b) { return hn::Add(a.lanes, b.lanes); }
inline Words operator-(Words a, Words b) { return hn::Sub(a.lanes, b.lanes); }
inline Words operator*(Words a, Words b) { return hn::Mul(a.lanes, b.lanes); }
inline Words operator<<(Words a, unsigned n) { return n == 0 ? a : hn::ShiftLeftSame(a.lanes, static_cast<int>(n)); }
inline Words operator>>(Words a, unsigned n) { return n == 0 ? a : hn::ShiftRightSame(a.lanes, static_cast<int>(n)); }

inline Reals operator-(Reals a) { return hn::Neg(a.lanes); }
inline Reals operator*(Reals a, Reals b) { return hn::Mul(a.lanes, b.lanes); }

inline constexpr std::uint32_t kEveryByte = 0x01010101;

/// Byte i of each word becomes that word's byte whose number is byte i of `selector`.
inline Words permute(Words words, std::uint32_t selector) {
  const Words firsts = hn::Dup128VecFromValues(kWords, 0, 4 * kEveryByte, 8 * kEveryByte, 12 * kEveryByte);
  return hn::TableLookupBytes(words.bytes(), (firsts + selector).bytes());
}

/// Whether each byte of a quad has its bit set, among the 32 of a group.
inline hn::Mask<decltype(kBytes)> quad_bits(Words bits, unsigned quad) {
  return hn::TestBit(permute(bits, quad / 2 * kEveryByte).bytes(), Words(0x08040201U << quad % 2 * 4).bytes());
}

#if HEADWAY_HAS_VBMI
/// Byte i of each word becomes that word's eight bits from the place that byte i of `places` gives.
inline Words bits_from(Words words, std::uint32_t places) {
  const std::uint32_t odd_places = places + 32 * kEveryByte;
  const Words all = hn::Dup128VecFromValues(kWords, places, odd_places, places, odd_places);
  return ByteLanes{_mm512_multishift_epi64_epi8(all.lanes.raw, words.lanes.raw)};
}
#endif

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
