// Looking up the entries of a codebook for every lane at once.

#if defined(HEADWAY_CPU_CODEBOOKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_CODEBOOKS_INL_H
#undef HEADWAY_CPU_CODEBOOKS_INL_H
#else
#define HEADWAY_CPU_CODEBOOKS_INL_H
#endif

#include "cpu/simd/codebook_planes.h"
#include "cpu/simd/words-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// Whether indices are read back from memory, which is slow just after they were written.
inline constexpr bool kLooksUpByLane = !HEADWAY_HAS_VBMI;

#if HEADWAY_HAS_VBMI

/// For each byte of `low` and `high`, which make an index, that entry's byte in each plane. Permutations of 128 bytes
/// at a time are several times faster than gathers.
template <class Book>
HWY_INLINE void look_up(Words low, Words high, Words (&planes)[2]) {
  const Words pages = high << 1 | (low >> 7 & kEveryByte);
  planes[0] = planes[1] = low;
#pragma GCC unroll 16
  for (int page = 0; page < (Book::kEnd - Book::kFirst) / 128; ++page) {
    const auto is_here = hn::Eq(pages.bytes(), hn::Set(kBytes, page));
#pragma GCC unroll 2
    for (int plane = 0; plane < 2; ++plane) {
      const std::uint8_t* table = &kEntryPlanes[plane][Book::kFirst + page * 128];
      planes[plane] = ByteLanes{_mm512_mask2_permutex2var_epi8(hn::Load(kBytes, table).raw, planes[plane].lanes.raw,
                                                               is_here.raw, hn::Load(kBytes, table + 64).raw)};
    }
  }
}

/// Writes the quads of the four entries that two words of a quant::Choice name, each value raised by `Raise`.
template <class Book, int Raise = 0>
HWY_INLINE void four_entries(const Words* indices, Words* out) {
  const hn::Mask<decltype(kBytes)> is_odd{0xaaaaaaaaaaaaaaaa};
  const Words low = hn::IfThenElse(is_odd, (indices[1] << 8).bytes(), indices[0].bytes());
  const Words high =
      Book::kHighMask == 0 ? Words(0) : hn::IfThenElse(is_odd, indices[1].bytes(), (indices[0] >> 8).bytes());
  Words planes[2];
  look_up<Book>(low, high, planes);

  // The levels repeat, so that the bits above a value's own do not matter.
  constexpr std::uint64_t kLevels = Book::kLevels * (Book::kWidth == 8 ? 0x100000001 : 1) + Raise * 0x0101010101010101U;
  const Words levels = hn::Set(hn::Repartition<std::uint64_t, FloatTag>(), kLevels);
#pragma GCC unroll 8
  for (unsigned quad = 0; quad < Book::kWidth; ++quad) {
    Words names;
    if constexpr (Book::kWidth == 8) {
      names = bits_from(planes[quad % 2], quad / 2 * 8 * kEveryByte + 0x06040200);
    } else {
      const std::uint32_t places = quad * 8 * kEveryByte + 0x04000400;
      const hn::Mask<decltype(kBytes)> is_second{0xcccccccccccccccc};
      names = hn::IfThenElse(is_second, bits_from(planes[1], places).bytes(), bits_from(planes[0], places).bytes());
    }
    out[quad] = ByteLanes{_mm512_permutexvar_epi8(names.lanes.raw, levels.lanes.raw)};
  }
}

/// The same with signs, for the quads from `first_quad` on. The raise by 128 cancels against a product's own.
template <class Book>
HWY_INLINE void four_signed_entries(const Words* indices, Words signs, unsigned first_quad, Words* out) {
  four_entries<Book, 128>(indices, out);
#pragma GCC unroll 8
  for (unsigned quad = 0; quad < Book::kWidth; ++quad) {
    const ByteLanes size = out[quad].bytes();
    const ByteLanes raised = hn::MaskedSubOr(size, quad_bits(signs, first_quad + quad), hn::Zero(kBytes), size);
    out[quad] = hn::Sub(raised, hn::Set(kBytes, 128));
  }
}

#else

/// The values at `source(first)` and the `Count - 1` after it, side by side and repeated to fill a register. It
/// broadcasts and blends, since a gather is slower on many processors.
template <class Value, int Count, class Function>
HWY_INLINE Words gather(Function source, int first = 0) {
  if constexpr (Count == 1) {
    return hn::Set(hn::Repartition<Value, FloatTag>(), static_cast<Value>(source(first)));
  } else {
    constexpr size_t kHalfBytes = Count / 2 * sizeof(Value);
    const hn::Repartition<hwy::If<kHalfBytes == 4, std::uint32_t, std::uint64_t>, FloatTag> d;
    const auto low = hn::BitCast(d, gather<Value, Count / 2>(source, first).lanes);
    const auto high = hn::BitCast(d, gather<Value, Count / 2>(source, first + Count / 2).lanes);
    return kHalfBytes == 16 ? hn::ConcatUpperLower(d, high, low) : hn::OddEven(high, low);
  }
}

template <class Book>
HWY_INLINE void four_entries(const Words* indices, Words* out) {
  static_assert(kLanes <= 8);
#pragma GCC unroll 4
  for (int entry = 0; entry < 4; ++entry) {
    const auto of_lane = [=](int lane) {
      // Volatile, since a load is quicker than the extraction from a register that the compiler would make of it.
      using Half [[gnu::may_alias]] = const volatile std::uint16_t;
      return (quant::kEntryBytes.data() +
              Book::kFirst)[reinterpret_cast<Half*>(indices + entry % 2)[2 * lane + entry / 2]];
    };
    if constexpr (Book::kWidth == 4) {
      out[entry] = gather<std::uint32_t, kLanes>(of_lane);
    } else {
      const Words evens = gather<std::uint64_t, kLanes / 2>([=](int i) { return of_lane(2 * i); });
      const Words odds = gather<std::uint64_t, kLanes / 2>([=](int i) { return of_lane(2 * i + 1); });
      out[2 * entry] = hn::InterleaveEven(kWords, evens.lanes, odds.lanes);
      out[2 * entry + 1] = hn::InterleaveOdd(kWords, evens.lanes, odds.lanes);
    }
  }
}

template <class Book>
HWY_INLINE void four_signed_entries(const Words* indices, Words signs, unsigned first_quad, Words* out) {
  four_entries<Book>(indices, out);
#pragma GCC unroll 8
  for (unsigned quad = 0; quad < Book::kWidth; ++quad) {
    const ByteLanes ones = hn::VecFromMask(kBytes, quad_bits(signs, first_quad + quad));
    out[quad] = hn::Sub(hn::Xor(out[quad].bytes(), ones), ones);
  }
}

#endif

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
