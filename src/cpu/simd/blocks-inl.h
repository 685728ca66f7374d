// Unpacking block formats into registers, and multiplying their codes by int8 input.

#if defined(HEADWAY_CPU_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_BLOCKS_INL_H
#undef HEADWAY_CPU_BLOCKS_INL_H
#else
#define HEADWAY_CPU_BLOCKS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "cpu/simd/floats-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The `Lanes` of quant/blocks.h: 32 bytes in one or two registers.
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
  static Bytes load(const std::uint8_t* at) {
    return each([&](int part) HWY_ATTR { return hn::LoadU(kTag, at + part * kWidth); });
  }

  template <int Align>
  static Bytes nibbles(const std::uint8_t* at) {
    const hn::Repartition<std::uint32_t, Tag> words;
    const auto packed = hn::BitCast(words, hn::LoadDup128(kTag, at));
    return each([&](int part) HWY_ATTR {
      static constexpr std::uint32_t kShifts[] = {0, 0, 0, 0, 4, 4, 4, 4};
      const auto shifted = hn::Shr(packed, hn::LoadU(words, kShifts + part * kWidth / 4));
      return hn::And(hn::BitCast(kTag, shifted), hn::Set(kTag, 15));
    });
  }

  static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](int part) HWY_ATTR {
      const auto shifted = hn::ShiftRightSame(hn::BitCast(kPairs, bytes.parts[part]), static_cast<int>(shift));
      return hn::And(hn::BitCast(kTag, shifted), hn::Set(kTag, mask));
    });
  }

  static Bytes spread(std::uint32_t bits) {
    return each([&](int part) HWY_ATTR {
      const std::uint64_t own = bits >> part * kWidth;
      const auto mask = hn::LoadMaskBits(kTag, reinterpret_cast<const std::uint8_t*>(&own));
      return hn::IfThenElseZero(mask, hn::Set(kTag, 1));
    });
  }

  static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](int part) HWY_ATTR {
      return hn::Or(low.parts[part], hn::BitCast(kTag, hn::ShiftLeft<4>(hn::BitCast(kPairs, high.parts[part]))));
    });
  }

  static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](int part) HWY_ATTR { return hn::Sub(bytes.parts[part], hn::Set(kTag, n)); });
  }

  static Bytes lookup(const Bytes& bytes, const quant::Codebook& table) {
    const hn::Repartition<std::uint32_t, Tag> words;
    const auto levels = hn::Dup128VecFromValues(words, table.words[0], table.words[1], table.words[2], table.words[3]);
    return each([&](int part) HWY_ATTR { return hn::TableLookupBytes(hn::BitCast(kTag, levels), bytes.parts[part]); });
  }

  template <int Align>
  static std::uint32_t word(const std::uint8_t* at) {
    std::uint32_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return value;
  }

  static float half(const std::uint8_t* at) {
    return hn::GetLane(widen<hwy::float16_t>(hn::CappedTag<float, 1>(), at));
  }

 private:
  // Bytes are shifted in pairs, since x86 has no shift of single bytes.
  static constexpr hn::Repartition<std::uint16_t, Tag> kPairs{};

  template <class Function>
  static Bytes each(Function part_at) {
    Bytes out;
    for (int part = 0; part < kRegisters; ++part) out.parts[part] = part_at(part);
    return out;
  }
};

/// Exact products of weight codes and input codes, by the cheapest means that the target has.
template <bool IsSigned>
struct Products {
  /// VNNI wants one side unsigned, so signed weights are raised by this much, and the sums start that much lower.
  static constexpr int kBias = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL && IsSigned ? 128 : 0;

  template <class V>
  static HWY_INLINE V biased(V codes) {
    return hn::Xor(codes, hn::Set(hn::DFromV<V>(), kBias));
  }

  /// What cancels the bias, given the sums of the input codes.
  template <class D>
  static HWY_INLINE hn::Vec<D> correction(D d, const std::int32_t* input_sums) {
    if constexpr (kBias == 0) return hn::Zero(d);
    return hn::Neg(hn::ShiftLeft<7>(hn::LoadU(d, input_sums)));
  }

  /// Each lane of `sums` gains the four products in it. The weights are biased.
  template <class Sums, class Weights>
  static HWY_INLINE Sums add(Sums sums, Weights weights, const std::int8_t* input) {
    const hn::DFromV<Sums> d;
    const hn::Repartition<std::int8_t, decltype(d)> signed_bytes;
    const auto inputs = hn::LoadU(signed_bytes, input);
#if !HWY_ARCH_X86
    return hn::SumOfMulQuadAccumulate(d, hn::BitCast(signed_bytes, weights), inputs, sums);
#else
    const hn::Repartition<std::uint8_t, decltype(d)> bytes;
#if HWY_TARGET <= HWY_AVX3_DL
    return hn::SumOfMulQuadAccumulate(d, hn::BitCast(bytes, weights), inputs, sums);
#else
    // With magnitudes up to 128 on one side and 127 on the other, a pair of products cannot saturate.
    const hn::Repartition<std::int16_t, decltype(d)> pairs;
    const auto codes = hn::BitCast(signed_bytes, weights);
    const auto products =
        hn::SatWidenMulPairwiseAdd(pairs, hn::BitCast(bytes, IsSigned ? hn::Abs(codes) : codes),
                                   IsSigned ? hn::IfNegativeThenNegOrUndefIfZero(codes, inputs) : inputs);
    return hn::Add(sums, hn::WidenMulPairwiseAdd(d, products, hn::Set(pairs, 1)));
#endif
#endif
  }
};

/// Eight groups of a row of weights. In a short last octet, the row's last group stands in for those that are missing.
template <class Block>
class WeightOctet {
 public:
  static constexpr int kBytes = kOctet / Block::kGroups * Block::kBytes;

  WeightOctet(const std::uint8_t* row, int octet, int groups)
      : start_(row + octet * kBytes), last_(groups - 1 - octet * kOctet) {}

  [[nodiscard]] const std::uint8_t* start() const { return start_; }

  HWY_INLINE quant::Group<Lanes> operator[](unsigned place) const {
    if constexpr (Block::kGroups == kOctet) return Block::template unpack<Lanes>(start_, place);
    return quant::unpack<Block, Lanes>(start_, std::min(place, last_));
  }

 private:
  static_assert(kOctet % Block::kGroups == 0);
  const std::uint8_t* start_;
  unsigned last_;
};

/// Unpacks the scales and offsets of a row to every `stride`th element of `out`.
template <class Block>
HWY_FLATTEN HWY_NOINLINE void unpack_scales(const std::uint8_t* row, int groups, ScaleOctet* HWY_RESTRICT out,
                                            int stride) {
  for (int octet = 0; octet * kOctet < groups; ++octet, out += stride) {
    const WeightOctet<Block> weights(row, octet, groups);
    for (unsigned place = 0; place < kOctet; ++place) {
      const auto group = weights[place];
      out->scales[0][place] = group.scale[0];
      if constexpr (Block::kHasTwoScales) out->scales[1][place] = group.scale[1];
      if constexpr (Block::kHasOffset) out->offsets[place] = group.offset;
    }
  }
}

/// Asks for weights some way ahead of those in use, but for none that belong to another thread's patch.
class ReadAhead {
 public:
  explicit ReadAhead(const ops::Matrix& weights)
      : next_(weights.data), end_(weights.data + weights.rows * weights.row_bytes()) {
    advance(weights.row_bytes() + kDistance);
  }

  HWY_INLINE void advance(size_t bytes) {
    owed_ += static_cast<std::ptrdiff_t>(bytes);
    for (; owed_ > 0 && next_ < end_; owed_ -= kLine, next_ += kLine) __builtin_prefetch(next_);
  }

 private:
  static constexpr int kLine = 64;
  static constexpr int kDistance = 2048;
  const std::byte* next_;
  const std::byte* end_;
  std::ptrdiff_t owed_ = 0;
};

HWY_INLINE const std::uint8_t* first_byte(const ops::Matrix& weights) {
  return reinterpret_cast<const std::uint8_t*>(weights.data);
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
