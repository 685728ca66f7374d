// The steps from which a block format is unpacked into registers.

#if defined(HEADWAY_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_LANES_INL_H
#undef HEADWAY_CPU_LANES_INL_H
#else
#define HEADWAY_CPU_LANES_INL_H
#endif

#include <cstring>

#include "cpu/simd/floats-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The `Lanes` of quant/group.h: 32 bytes in one or two registers.
///
/// The templates there have no target of their own, so nothing here can be forced inline into them. Instead, the
/// kernels that use them are flattened.
struct Lanes {
  using Tag = hn::CappedTag<std::uint8_t, quant::kGroup>;
  static constexpr Tag kTag{};
  static constexpr int kWidth = hn::MaxLanes(kTag);
  static constexpr int kRegisters = quant::kGroup / kWidth;

  struct Bytes {
    hn::Vec<Tag> parts[kRegisters];
  };

  template <int Align>
  static Bytes load(const std::uint8_t* block, unsigned at) {
    return each([&](int part) HWY_ATTR { return hn::LoadU(kTag, block + at + part * kWidth); });
  }

  template <int Align>
  static Bytes nibbles(const std::uint8_t* block, unsigned at) {
    const auto packed = hn::BitCast(kWords, hn::LoadDup128(kTag, block + at));
    return each([&](int part) HWY_ATTR {
      static constexpr std::uint32_t kShifts[] = {0, 0, 0, 0, 4, 4, 4, 4};
      const auto shifted = hn::Shr(packed, hn::LoadU(kWords, kShifts + part * kWidth / 4));
      return hn::And(hn::BitCast(kTag, shifted), hn::Set(kTag, 15));
    });
  }

  template <int Align>
  static Bytes levels(const std::uint8_t* block, unsigned at, const quant::Levels& table) {
    const Bytes names = nibbles<Align>(block, at);
    const auto all = hn::Dup128VecFromValues(kWords, table.words[0], table.words[1], table.words[2], table.words[3]);
    return each([&](int part) HWY_ATTR { return hn::TableLookupBytes(hn::BitCast(kTag, all), names.parts[part]); });
  }

  template <int Align>
  static Bytes pairs(const std::uint8_t* block, unsigned at) {
    const hn::Rebind<std::uint8_t, decltype(kWords)> narrow;
    return each([&](int part) HWY_ATTR {
      const auto fours = hn::PromoteTo(kWords, hn::LoadU(narrow, block + at + part * kWidth / 4));
      const auto twos = hn::Or(fours, hn::ShiftLeft<12>(fours));
      return hn::And(hn::BitCast(kTag, hn::Or(twos, hn::ShiftLeft<6>(twos))), hn::Set(kTag, 3));
    });
  }

  static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](int part) HWY_ATTR {
      const auto shifted = hn::ShiftRightSame(hn::BitCast(kPairs, bytes.parts[part]), static_cast<int>(shift));
      return hn::And(hn::BitCast(kTag, shifted), hn::Set(kTag, mask));
    });
  }

  static Bytes spread(std::uint32_t bits) {
    return each([&](int part) HWY_ATTR { return hn::IfThenElseZero(mask_of(bits, part), hn::Set(kTag, 1)); });
  }

  template <int Shift>
  static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](int part) HWY_ATTR {
      return hn::Or(low.parts[part], hn::BitCast(kTag, hn::ShiftLeft<Shift>(hn::BitCast(kPairs, high.parts[part]))));
    });
  }

  static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](int part) HWY_ATTR { return hn::Sub(bytes.parts[part], hn::Set(kTag, n)); });
  }

  static Bytes plus(const Bytes& bytes, std::uint32_t amounts) {
    return each([&](int part) HWY_ATTR {
      static constexpr std::uint32_t kSources[] = {0,          0,          0x01010101, 0x01010101,
                                                   0x02020202, 0x02020202, 0x03030303, 0x03030303};
      const auto sources = hn::BitCast(kTag, hn::LoadU(kWords, kSources + part * kWidth / 4));
      return hn::Add(bytes.parts[part], hn::TableLookupBytes(hn::BitCast(kTag, hn::Set(kWords, amounts)), sources));
    });
  }

  /// Broadcasts and blends, since a gather is slower on many processors.
  template <class Book, class Indices>
  static Bytes entries(const Indices& indices) {
    const std::uint64_t* book = quant::kEntryBytes.data() + Book::kFirst;
    const auto everywhere = [&](int octet) HWY_ATTR {
      if constexpr (Book::kWidth == 8) {
        return hn::Set(kOctets, book[indices[octet]]);
      } else {
        const auto entry = [&](int i)
                               HWY_ATTR { return hn::Set(kWords, static_cast<std::uint32_t>(book[indices[i]])); };
        return hn::BitCast(kOctets, hn::OddEven(entry(2 * octet + 1), entry(2 * octet)));
      }
    };
    const auto half = [&](int i)
                          HWY_ATTR { return hn::BitCast(kTag, hn::OddEven(everywhere(2 * i + 1), everywhere(2 * i))); };
    if constexpr (kRegisters == 1)
      return each([&](int) HWY_ATTR { return hn::ConcatUpperLower(kTag, half(1), half(0)); });
    return each(half);
  }

  template <class Book, class Indices>
  static Bytes entries(const Indices& indices, std::uint32_t signs) {
    const Bytes sizes = entries<Book>(indices);
    return each([&](int part) HWY_ATTR {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
      return hn::MaskedSubOr(sizes.parts[part], mask_of(signs, part), hn::Zero(kTag), sizes.parts[part]);
#else
      const auto ones = hn::VecFromMask(kTag, mask_of(signs, part));
      return hn::Sub(hn::Xor(sizes.parts[part], ones), ones);
#endif
    });
  }

  template <int Align>
  static std::uint32_t word(const std::uint8_t* block, unsigned at) {
    std::uint32_t value = 0;
    std::memcpy(&value, block + at, sizeof value);
    return value;
  }

  template <int Align>
  static std::uint64_t long_word(const std::uint8_t* block, unsigned at) {
    std::uint64_t value = 0;
    std::memcpy(&value, block + at, sizeof value);
    return value;
  }

  static std::uint32_t pair(const std::uint8_t* at) {
    std::uint16_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return value;
  }

  static float to_float(std::uint32_t bits) {
    return hwy::F32FromF16(hwy::BitCastScalar<hwy::float16_t>(static_cast<std::uint16_t>(bits)));
  }

  static float half(const std::uint8_t* at) {
    hwy::float16_t value;
    hwy::CopyBytes<sizeof value>(at, &value);
    return hwy::F32FromF16(value);
  }

 private:
  // Bytes are shifted in pairs, since x86 has no shift of single bytes.
  static constexpr hn::Repartition<std::uint16_t, Tag> kPairs{};
  static constexpr hn::Repartition<std::uint32_t, Tag> kWords{};
  static constexpr hn::Repartition<std::uint64_t, Tag> kOctets{};

  static hn::Mask<Tag> mask_of(std::uint32_t bits, int part) {
    const std::uint64_t own = bits >> part * kWidth;
    return hn::LoadMaskBits(kTag, reinterpret_cast<const std::uint8_t*>(&own));
  }

  template <class Function>
  static Bytes each(Function part_at) {
    Bytes out;
    for (int part = 0; part < kRegisters; ++part) out.parts[part] = part_at(part);
    return out;
  }
};

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
