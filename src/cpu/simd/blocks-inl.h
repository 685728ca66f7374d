// Walking along rows of blocks, and multiplying their codes by int8 input.

#if defined(HEADWAY_CPU_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_BLOCKS_INL_H
#undef HEADWAY_CPU_BLOCKS_INL_H
#else
#define HEADWAY_CPU_BLOCKS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "cpu/simd/lanes-inl.h"
#include "quant/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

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

  /// Each lane of `sums` gains the four products in it, for each of up to four pairs of registers. `weights(i)` gives
  /// biased codes, and `input(i)` says where the input's are.
  template <int Count, class Sums, class Weights, class Input>
  static HWY_INLINE Sums add(Sums sums, Weights weights, Input input) {
    const hn::DFromV<Sums> d;
    const hn::Repartition<std::int8_t, decltype(d)> signed_bytes;
#if !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX3_DL
    const hn::Repartition<hwy::If<HWY_ARCH_X86, std::uint8_t, std::int8_t>, decltype(d)> bytes;
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      sums = hn::SumOfMulQuadAccumulate(d, hn::BitCast(bytes, weights(i)), hn::LoadU(signed_bytes, input(i)), sums);
    }
#else
    // Sixteen bits hold two products of any codes, or eight if the weights are below 32, as unsigned ones are.
    const hn::Repartition<std::uint8_t, decltype(d)> bytes;
    const hn::Repartition<std::int16_t, decltype(d)> pairs;
    auto narrow = hn::Zero(pairs);
#pragma GCC unroll 4
    for (int i = 0; i < Count; ++i) {
      const auto codes = hn::BitCast(signed_bytes, weights(i));
      const auto inputs = hn::LoadU(signed_bytes, input(i));
      narrow = hn::Add(
          narrow, hn::SatWidenMulPairwiseAdd(pairs, hn::BitCast(bytes, IsSigned ? hn::Abs(codes) : codes),
                                             IsSigned ? hn::IfNegativeThenNegOrUndefIfZero(codes, inputs) : inputs));
      if (IsSigned || i == Count - 1) {
        sums = hn::Add(sums, hn::WidenMulPairwiseAdd(d, narrow, hn::Set(pairs, 1)));
        narrow = hn::Zero(pairs);
      }
    }
#endif
    return sums;
  }
};

/// Eight groups of a row of weights. In a short last octet, the row's last group stands in for those that are missing.
template <class Block, bool IsShort>
struct WeightOctet {
  static_assert(kOctet % Block::kGroups == 0);
  static constexpr int kBytes = kOctet / Block::kGroups * Block::kBytes;

  HWY_INLINE quant::Group<Lanes> operator[](unsigned place) const {
    if constexpr (Block::kGroups == kOctet) return quant::unpack_in_block<Block, Lanes>(start, place);
    return quant::unpack<Block, Lanes>(start, IsShort ? std::min(place, last) : place);
  }

  const std::uint8_t* start;
  unsigned last;
};

/// A block of a format with a codebook. Its indices are worked out together, and then read from memory one by one.
template <class Block>
  requires Block::kHasCodebook
struct WeightOctet<Block, false> {
  using Choice = decltype(Block::template choose<Lanes>(nullptr, 0));
  static constexpr int kBytes = Block::kBytes;

  struct Chosen {
    HWY_INLINE std::uint32_t operator[](int index) const {
      // Volatile, since a load is quicker than the extraction from a register that the compiler would make of it.
      using Half [[gnu::may_alias]] = const volatile std::uint16_t;
      return reinterpret_cast<Half*>(&octet.words[Choice::word_of(index)][place])[Choice::half_of(index)];
    }

    const WeightOctet& octet;
    unsigned place;
    std::uint32_t signs;
  };

  HWY_INLINE void choose(const std::uint8_t* block) {
    start = block;
    for (size_t place = 0; place < kOctet; ++place) {
      const Choice choice = Block::template choose<Lanes>(block, place);
#pragma GCC unroll 4
      for (int word = 0; word < Choice::kWords; ++word) words[word][place] = choice.words[word];
      signs[place] = choice.signs;
    }
  }

  HWY_INLINE quant::Group<Lanes> operator[](unsigned place) const {
    return Block::unpack(start, place, Chosen{*this, place, signs[place]}, Lanes{});
  }

  const std::uint8_t* start;
  std::uint32_t words[Choice::kWords][kOctet];
  std::uint32_t signs[kOctet];
};

/// Calls visit(number, WeightOctet) along a row.
template <class Block, class Function>
HWY_INLINE void each_octet(const std::uint8_t* row, unsigned groups, Function visit) {
  unsigned octet = 0;
  for (; octet < groups / kOctet; ++octet, row += WeightOctet<Block, false>::kBytes) {
    visit(octet, WeightOctet<Block, false>{row, kOctet - 1});
  }
  if constexpr (Block::kGroups < kOctet) {
    if (groups % kOctet != 0) visit(octet, WeightOctet<Block, true>{row, groups % kOctet - 1});
  }
}

/// With a codebook, a stretch of the row has its indices worked out first, so that no look-up waits for them.
template <class Block, class Function>
  requires Block::kHasCodebook
HWY_INLINE void each_octet(const std::uint8_t* row, unsigned groups, Function visit) {
  constexpr unsigned kStretch = 16;
  WeightOctet<Block, false> octets[kStretch];
  for (unsigned first = 0; first < groups / kOctet; first += kStretch) {
    const unsigned count = std::min(kStretch, groups / kOctet - first);
    for (unsigned i = 0; i < count; ++i, row += Block::kBytes) octets[i].choose(row);
    for (unsigned i = 0; i < count; ++i) visit(first + i, octets[i]);
  }
}

template <class Block>
constexpr int kScalesPerGroup = Block::kHasTwoScales ? 2 : 1;

/// Unpacks the scales and offsets of a row to every `stride`th element of `out`.
template <class Block>
HWY_FLATTEN HWY_NOINLINE void unpack_scales(const std::uint8_t* row, int groups, ScaleOctet* out, size_t stride) {
  constexpr int kScales = kScalesPerGroup<Block>;
  each_octet<Block>(row, groups, [&](unsigned octet, const auto& weights) HWY_ATTR {
    const auto unpack = [&](unsigned place, ScaleOctet& to) HWY_ATTR {
      // Only here can the compiler drop all the work on a codebook's entries.
      const auto group =
          Block::kHasCodebook ? quant::unpack_in_block<Block, Lanes>(weights.start, place) : weights[place];
      to.scales[place * kScales] = group.scale[0];
      if constexpr (Block::kHasTwoScales) to.scales[place * kScales + 1] = group.scale[1];
      if constexpr (Block::kHasOffset) to.offsets[place * kScales] = group.offset[0];
      if constexpr (Block::kHasOffset && Block::kHasTwoScales) to.offsets[place * kScales + 1] = group.offset[1];
    };
    ScaleOctet& target = out[octet * stride];
    if constexpr (Block::kGroups < kOctet) {
#pragma GCC unroll 8
      for (unsigned place = 0; place < kOctet; ++place) unpack(place, target);
    } else {
      // The compiler vectorises this loop over the block's header, but only if the results cannot alias it.
      ScaleOctet local;
      for (unsigned place = 0; place < kOctet; ++place) unpack(place, local);
      const hn::CappedTag<float, kOctet / 2> d;  // no wider than those stores: a wider load would wait for them
#pragma GCC unroll 4
      for (size_t i = 0; i < kScales * kOctet; i += hn::MaxLanes(d)) {
        hn::Store(hn::Load(d, local.scales + i), d, target.scales + i);
        if (Block::kHasOffset) hn::Store(hn::Load(d, local.offsets + i), d, target.offsets + i);
      }
    }
  });
}

inline constexpr int kCacheLine = 64;

/// Asks for weights some way ahead of those in use, but for few that belong to another thread's patch.
class ReadAhead {
 public:
  ReadAhead(const std::uint8_t* start, size_t row_bytes, int rows)
      : distance_(row_bytes + kBeyondRow), end_(start + rows * row_bytes) {
    for (size_t i = 0; i < std::min(distance_, rows * row_bytes); i += kCacheLine) __builtin_prefetch(start + i);
  }

  template <class Octet>
  HWY_INLINE void passed(const Octet& weights) const {
    if (static_cast<size_t>(end_ - weights.start) <= distance_) return;
#pragma GCC unroll 8
    for (int i = 0; i < Octet::kBytes; i += kCacheLine) __builtin_prefetch(weights.start + distance_ + i);
  }

 private:
  static constexpr size_t kBeyondRow = 2048;  // a row's scales are read before its codes
  size_t distance_;
  const std::uint8_t* end_;
};

HWY_INLINE const std::uint8_t* first_byte(const ops::Matrix& weights) {
  return reinterpret_cast<const std::uint8_t*>(weights.data);
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
