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

/// Whether each lane's entry is loaded on its own, which beats permutations only for the largest codebook. The indices
/// are then read back from memory, which is slow just after they were written.
template <class Book>
inline constexpr bool kLooksUpByLane = !HEADWAY_HAS_VBMI || Book::kEnd - Book::kFirst > 1024;

/// The first 128 bits get the entries of `lane` and the next, with their quads interleaved, and each further 128 those
/// of four lanes on. A gather is slower on many processors.
template <class D, class Function>
HWY_INLINE hn::Vec<D> entry_pairs(D d, Function entry_of, int lane) {
  if constexpr (hn::MaxLanes(d) == 4) {
    return hn::InterleaveLower(hn::LoadU(d, entry_of(lane)), hn::LoadU(d, entry_of(lane + 1)));
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, entry_pairs(half, entry_of, lane + hn::MaxLanes(half)), entry_pairs(half, entry_of, lane));
  }
}

/// Writes the quads of the four entries that two words of a quant::Choice name.
template <class Book>
HWY_INLINE void four_entries(const Words* indices, Words* out) {
  static_assert(kLooksUpByLane<Book>);
  const hn::Repartition<std::uint64_t, FloatTag> wide;
#pragma GCC unroll 4
  for (int entry = 0; entry < 4; ++entry) {
    const auto entry_of = [=](int lane) {
      // Volatile, since a load is quicker than the extraction from a register that the compiler would make of it.
      using Half [[gnu::may_alias]] = const volatile std::uint16_t;
      const size_t index = reinterpret_cast<Half*>(indices + entry % 2)[2 * lane + entry / 2];
      return reinterpret_cast<const std::uint32_t*>(quant::kEntryBytes.data() + Book::kFirst + index);
    };
    const auto low = hn::BitCast(wide, entry_pairs(kWords, entry_of, 0));
    const auto high = hn::BitCast(wide, entry_pairs(kWords, entry_of, 2));
    *out++ = hn::InterleaveLower(wide, low, high);
    if constexpr (Book::kWidth == 8) *out++ = hn::InterleaveUpper(wide, low, high);
  }
}

/// The same with signs, for the quads from `first_quad` on.
template <class Book>
  requires kLooksUpByLane<Book>
HWY_INLINE void four_signed_entries(const Words* indices, Words signs, unsigned first_quad, Words* out) {
  const hn::Repartition<std::int8_t, FloatTag> d;
  four_entries<Book>(indices, out);
#pragma GCC unroll 8
  for (unsigned quad = 0; quad < Book::kWidth; ++quad) {
    const unsigned place = first_quad + quad;
    const Words own = permute(signs, place / 2 * kEveryByte) & 0x08040201U << place % 2 * 4;
    // This carries each byte's own bit up to its sign, and leaves no byte at zero.
    const Words carried = own + (place % 2 == 0 ? 0x787c7e7fU : 0x01406070U);
    out[quad] = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(d, carried.lanes), hn::BitCast(d, out[quad].lanes));
  }
}

#if HEADWAY_HAS_VBMI

/// For each byte of `low` and `high`, which make an index, that entry's byte in each plane. Permutations of 128 bytes
/// at a time are several times faster than gathers.
template <class Book>
HWY_INLINE void look_up(Words low, Words high, Words (&planes)[2]) {
  const Words pages = high << 1 | (low >> 7 & kEveryByte);
  planes[0] = planes[1] = low;
#pragma GCC unroll 8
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

/// As four_entries, with each value raised by 128.
template <class Book>
HWY_INLINE void four_raised_entries(const Words* indices, Words* out) {
  const hn::Mask<decltype(kBytes)> is_odd{0xaaaaaaaaaaaaaaaa};
  const Words low = hn::IfThenElse(is_odd, (indices[1] << 8).bytes(), indices[0].bytes());
  const Words high =
      Book::kHighMask == 0 ? Words(0) : hn::IfThenElse(is_odd, indices[1].bytes(), (indices[0] >> 8).bytes());
  Words planes[2];
  look_up<Book>(low, high, planes);

  // The levels repeat, so that the bits above a value's own do not matter.
  constexpr std::uint64_t kLevels = Book::kLevels * (Book::kWidth == 8 ? 0x100000001 : 1) + 0x8080808080808080U;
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

/// The raise cancels against a product's own.
template <class Book>
  requires(!kLooksUpByLane<Book>)
HWY_INLINE void four_signed_entries(const Words* indices, Words signs, unsigned first_quad, Words* out) {
  four_raised_entries<Book>(indices, out);
#pragma GCC unroll 8
  for (unsigned quad = 0; quad < Book::kWidth; ++quad) {
    const ByteLanes size = out[quad].bytes();
    const ByteLanes raised = hn::MaskedSubOr(size, quad_bits(signs, first_quad + quad), hn::Zero(kBytes), size);
    out[quad] = hn::Sub(raised, hn::Set(kBytes, 128));
  }
}

#endif

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
