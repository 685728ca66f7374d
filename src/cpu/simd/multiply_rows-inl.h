// A block matrix times a few rows of input: the weights are read once, straight from memory, a group to a lane.

#if defined(HEADWAY_CPU_MULTIPLY_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_MULTIPLY_ROWS_INL_H
#undef HEADWAY_CPU_MULTIPLY_ROWS_INL_H
#else
#define HEADWAY_CPU_MULTIPLY_ROWS_INL_H
#endif

#include "cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

using GroupTag = hn::Repartition<float, Lanes::Tag>;
constexpr GroupTag kGroupFloats;
constexpr hn::RebindToSigned<GroupTag> kGroupInts;
using GroupFloats = hn::Vec<GroupTag>;
using GroupInts = hn::VFromD<hn::RebindToSigned<GroupTag>>;
constexpr int kGroupLanes = hn::MaxLanes(kGroupFloats);

/// In each 128 bits, lane i becomes the sum of the four lanes of parts[i].
HWY_INLINE GroupInts sum_each(const GroupInts* parts) {
  const hn::Repartition<std::int64_t, GroupTag> wide;
  const auto pair = [&](GroupInts a, GroupInts b) HWY_ATTR {
    return hn::BitCast(wide, hn::Add(hn::InterleaveLower(kGroupInts, a, b), hn::InterleaveUpper(kGroupInts, a, b)));
  };
  const auto low = pair(parts[0], parts[1]);
  const auto high = pair(parts[2], parts[3]);
  return hn::Add(hn::BitCast(kGroupInts, hn::InterleaveLower(wide, low, high)),
                 hn::BitCast(kGroupInts, hn::InterleaveUpper(wide, low, high)));
}

/// The integer sums over each half of the kGroupLanes groups from `first` on.
template <class Block, bool IsShort>
HWY_INLINE void sum_halves(const WeightOctet<Block, IsShort>& weights, const InputOctet& input, int first,
                           GroupInts (&halves)[2]) {
  using Multiply = Products<Block::kIsSigned>;
  GroupInts quads[kOctet];
#pragma GCC unroll 8
  for (int lane = 0; lane < kGroupLanes; ++lane) {
    const auto codes = weights[first + lane].codes;
    for (int part = 0; part < Lanes::kRegisters; ++part) {
      quads[part * kGroupLanes + lane] = Multiply::template add<1>(
          hn::Zero(kGroupInts), [&](int) HWY_ATTR { return Multiply::biased(codes.parts[part]); },
          [&](int) { return input.groups[first + lane].codes + part * Lanes::kWidth; });
    }
  }
  const GroupInts low = sum_each(quads);
  const GroupInts high = sum_each(quads + 4);
  halves[0] = Lanes::kRegisters == 1 ? hn::ConcatLowerLower(kGroupInts, high, low) : low;
  halves[1] = Lanes::kRegisters == 1 ? hn::ConcatUpperUpper(kGroupInts, high, low) : high;
  halves[0] = hn::Add(halves[0], Multiply::correction(kGroupInts, input.half_sums[0] + first));
  halves[1] = hn::Add(halves[1], Multiply::correction(kGroupInts, input.half_sums[1] + first));
}

template <class Block>
HWY_INLINE float multiply_row(const std::uint8_t* row, const ScaleOctet* scales, const InputOctet* input, Deal deal,
                              const ReadAhead& ahead) {
  GroupFloats lanes[Deal::kMaxLanes / kGroupLanes];
#pragma GCC unroll 8
  for (GroupFloats& sum : lanes) sum = hn::Zero(kGroupFloats);

  each_octet<Block>(row, deal.groups, [&](unsigned octet, const auto& weights) HWY_ATTR {
    ahead.passed(weights);
    for (int first = 0; first < kOctet; first += kGroupLanes) {
      const auto at = [&](const float* values) HWY_ATTR { return hn::LoadU(kGroupFloats, values + first); };
      GroupFloats& sum = lanes[((octet * kOctet + first) & (deal.lanes() - 1)) / kGroupLanes];
      const auto add = [&](GroupFloats scale, GroupInts products) HWY_ATTR {
        sum = fused(hn::Mul(scale, at(input[octet].scales)), hn::ConvertTo(kGroupFloats, products), sum);
      };

      GroupInts halves[2];
      sum_halves(weights, input[octet], first, halves);
      if constexpr (Block::kHasTwoScales) {
        GroupFloats low;
        GroupFloats high;
        hn::LoadInterleaved2(kGroupFloats, scales[octet].scales + 2 * first, low, high);
        add(low, halves[0]);
        add(high, halves[1]);
        if constexpr (Block::kHasOffset) {
          hn::LoadInterleaved2(kGroupFloats, scales[octet].offsets + 2 * first, low, high);
          add(low, hn::LoadU(kGroupInts, input[octet].half_sums[0] + first));
          add(high, hn::LoadU(kGroupInts, input[octet].half_sums[1] + first));
        }
      } else {
        add(at(scales[octet].scales), hn::Add(halves[0], halves[1]));
        if constexpr (Block::kHasOffset) sum = fused(at(scales[octet].offsets), at(input[octet].sums), sum);
      }
    }
  });
  return fold(lanes);
}

template <class Block>
HWY_FLATTEN HWY_NOINLINE void multiply_rows_of(const Patch& patch, const InputOctet* input, ScaleOctet* scales) {
  const Deal deal(patch.weights.cols);
  const size_t row_bytes = patch.weights.row_bytes();
  const ReadAhead ahead(first_byte(patch.weights), row_bytes, patch.weights.rows);
  for (int column = 0; column < patch.weights.rows; ++column) {
    const std::uint8_t* weights = first_byte(patch.weights) + column * row_bytes;
    unpack_scales<Block>(weights, deal.groups, scales, 1);
    for (int row = 0; row < patch.rows; ++row) {
      patch.out[row * patch.out_stride + column] =
          multiply_row<Block>(weights, scales, input + row * deal.octets(), deal, ahead);
    }
  }
}

inline void multiply_rows(const Patch& patch, const InputOctet* input, ScaleOctet* work) {
  quant::with_format(patch.weights.format, [&]<class Block>(Block) {
    if constexpr (!Block::kIsFloat) multiply_rows_of<Block>(patch, input, work);
  });
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
