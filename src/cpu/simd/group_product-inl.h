// Multiplying one unpacked group of weights by rows of int8 input, with exact integer sums.

#if defined(HEADWAY_CPU_GROUP_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_GROUP_PRODUCT_INL_H
#undef HEADWAY_CPU_GROUP_PRODUCT_INL_H
#else
#define HEADWAY_CPU_GROUP_PRODUCT_INL_H
#endif

#include <algorithm>
#include <cstring>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

using Unpacked = quant::Group<Lanes>;
using Ints = hn::Vec<decltype(kInts)>;

/// Unrolled, so that an array with an element for each row stays in registers.
template <int Rows, class Function>
HWY_INLINE void each_row(Function function) {
#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) function(row);
}

/// How products of bytes are added up. Without an instruction for quads, x86 adds pairs of them in 16 bits.
enum class Adding : std::uint8_t { pairs, quads };

/// `sums` gain the products of their four bytes. On x86 the weights are unsigned.
template <class Inputs>
HWY_INLINE Ints add_quads(Ints sums, Words weights, Inputs inputs) {
#if HWY_TARGET == HWY_AVX2
  // AVX-VNNI, for which Highway has no target.
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(weights.lanes.raw), "x"(inputs.raw));
  return sums;
#else
  const hn::Repartition<hwy::If<HWY_ARCH_X86, std::uint8_t, std::int8_t>, FloatTag> bytes;
  return hn::SumOfMulQuadAccumulate(kInts, hn::BitCast(bytes, weights.lanes), inputs, sums);
#endif
}

template <Adding How, int Bits, bool IsSigned, bool HasOffset, bool HasTwoScales>
class GroupProduct {
 public:
  /// Copies what `add` reads, in the form that it wants.
  static HWY_INLINE void prepare(const Unpacked& from, Unpacked& to) {
#pragma GCC unroll 8
    for (int quad = 0; quad < kQuads; ++quad) {
      to.codes.quads[quad] = hn::Add(from.codes.quads[quad].bytes(), hn::Set(kBytes, kBias));
    }
    to.scale[0] = from.scale[0];
    if constexpr (HasTwoScales) to.scale[1] = from.scale[1];
    if constexpr (HasOffset && HasTwoScales) to.offset[1] = hn::Sub(from.offset[1].lanes, from.offset[0].lanes);
    if constexpr (HasOffset) to.offset[0] = from.offset[0];
  }

  /// Each sum gains the product with its row, in the steps that a GPU takes. The rows lie `stride` apart.
  template <int Rows>
  static HWY_INLINE void add(const Unpacked& weights, const InputGroup* input, size_t stride, Floats (&sums)[Rows]) {
    Ints products[Rows];
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      each_row<Rows>([&](int row) HWY_ATTR {
        const InputGroup& own = input[row * stride];
        if (HasTwoScales || half == 0)
          products[row] = correction(HasTwoScales ? own.lowered_halves[half] : own.lowered);
        products[row] =
            add_half(products[row], weights.codes.quads + half * kQuads / 2, own.codes + half * quant::kGroup / 2);
        if (!HasTwoScales && half == 0) return;
        const Floats factor = hn::Mul(weights.scale[HasTwoScales ? half : 0].lanes, splat(own.scale));
        sums[row] = fused(factor, hn::ConvertTo(kFloats, products[row]), sums[row]);
        if (!HasOffset || half == 0) return;
        sums[row] = fused(weights.offset[0].lanes, splat(own.sum), sums[row]);
        if (!HasTwoScales) return;
        const Floats total = hn::ConvertTo(kFloats, hn::Neg(hn::ShiftRight<7>(hn::Set(kInts, own.lowered_halves[1]))));
        sums[row] = fused(hn::Mul(weights.offset[1].lanes, splat(own.scale)), total, sums[row]);
      });
    }
  }

 private:
  /// x86 wants the weights unsigned, so signed ones are raised by this much, and the sums start that much lower. Where
  /// a pair of products would then overflow, the input takes the weights' signs instead.
  static constexpr bool kMovesSigns = How == Adding::pairs && IsSigned && Bits == 8;
  static constexpr int kBias = HWY_ARCH_X86 && IsSigned && !kMovesSigns ? 1 << (Bits - 1) : 0;

  static HWY_INLINE Ints correction(std::int32_t lowered) {
    if constexpr (kBias == 0) return hn::Zero(kInts);
    return Bits == 8 ? hn::Set(kInts, lowered) : hn::ShiftRight<8 - Bits>(hn::Set(kInts, lowered));
  }

  static HWY_INLINE Ints add_half(Ints sums, const Words* weights, const std::int8_t* input) {
    const hn::Repartition<std::int8_t, FloatTag> signed_bytes;
    const auto inputs = [&](int quad) HWY_ATTR {
      std::int32_t four = 0;
      std::memcpy(&four, input + 4 * quad, sizeof four);
      return hn::BitCast(signed_bytes, hn::Set(kInts, four));
    };
    if constexpr (How == Adding::pairs) {
      constexpr int kPairsThatFit = kMovesSigns ? 1 : std::min(kQuads / 2, 128 >> Bits);
      const hn::Repartition<std::int16_t, FloatTag> pairs;
      auto narrow = hn::Zero(pairs);
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads / 2; ++quad) {
        const auto codes = hn::BitCast(signed_bytes, weights[quad].lanes);
        narrow =
            hn::Add(narrow, hn::SatWidenMulPairwiseAdd(
                                pairs, hn::BitCast(kBytes, kMovesSigns ? hn::Abs(codes) : codes),
                                kMovesSigns ? hn::IfNegativeThenNegOrUndefIfZero(codes, inputs(quad)) : inputs(quad)));
        if ((quad + 1) % kPairsThatFit != 0) continue;
        sums = hn::Add(sums, hn::WidenMulPairwiseAdd(kInts, narrow, hn::Set(pairs, 1)));
        narrow = hn::Zero(pairs);
      }
    } else {
#pragma GCC unroll 4
      for (int quad = 0; quad < kQuads / 2; ++quad) sums = add_quads(sums, weights[quad], inputs(quad));
    }
    return sums;
  }
};

/// Formats share one where the width of their codes makes no difference. A signed format keeps its own, so that
/// the bias cancels against its centre.
template <class Block, Adding How>
using GroupProductFor =
    GroupProduct<How, How == Adding::pairs ? std::max(Block::kCodeBits, Block::kIsSigned ? 0 : 5) : 8, Block::kIsSigned,
                 Block::kHasOffset, Block::kHasTwoScales>;

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
