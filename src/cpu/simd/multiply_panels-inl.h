// A block matrix times many rows of input: the weights are unpacked once, and each quad of them is broadcast to a panel
// of input, a row to a lane. So nothing is summed across lanes, and only the input is ever transposed.

#if defined(HEADWAY_CPU_MULTIPLY_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_MULTIPLY_PANELS_INL_H
#undef HEADWAY_CPU_MULTIPLY_PANELS_INL_H
#else
#define HEADWAY_CPU_MULTIPLY_PANELS_INL_H
#endif

#include "cpu/simd/blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// Rows of weights that meet a panel together, which fills eight registers with sums.
constexpr int kBandRows = 8 / kParts;

using BandSums = Floats[kBandRows][kParts];

/// Unpacked rows of weights, interleaved in the order in which they are read.
struct Band {
  GroupCodes* codes;   // [slots][kBandRows]
  ScaleOctet* scales;  // [octets][kBandRows]
};

template <class Block>
HWY_FLATTEN HWY_NOINLINE void unpack_row(const std::uint8_t* row, Deal deal, Band band, int place_in_band,
                                         ReadAhead& ahead) {
  unpack_scales<Block>(row, deal.groups, band.scales + place_in_band, kBandRows);
  const int depth = deal.depth();
  for (int octet = 0; octet < deal.octets(); ++octet) {
    const WeightOctet<Block> weights(row, octet, deal.groups);
    ahead.advance(WeightOctet<Block>::kBytes);
    GroupCodes* first = band.codes + deal.slot(octet * kOctet) * kBandRows + place_in_band;
#pragma GCC unroll 8
    for (int place = 0; place < kOctet; ++place) {
      const auto codes = weights[place].codes;
      auto* out = reinterpret_cast<std::uint8_t*>(first + deal.reversed(place) * depth * kBandRows);
      for (int part = 0; part < Lanes::kRegisters; ++part) {
        hn::StoreU(Products<Block::kIsSigned>::biased(codes.parts[part]), Lanes::kTag, out + part * Lanes::kWidth);
      }
    }
  }
}

/// Calls function(row, part) for each register of a BandSums, unrolled so that they stay registers.
template <class Function>
HWY_INLINE void each_sum(Function function) {
#pragma GCC unroll 8
  for (int i = 0; i < kBandRows * kParts; ++i) function(i / kParts, i % kParts);
}

template <bool IsSigned, bool HasOffset, int Scales>
HWY_INLINE void add_group(const GroupCodes* codes, const ScaleOctet* scales, int place, const PanelGroup& input,
                          BandSums& sums) {
  using Multiply = Products<IsSigned>;
#pragma GCC unroll 2
  for (int half = 0; half < Scales; ++half) {
    hn::Vec<decltype(kInts)> products[kBandRows][kParts];
    each_sum([&](int row, int part) HWY_ATTR {
      auto start = Multiply::correction(kInts, input.half_sums[half] + part * kLanes);
      if (Scales == 1) start = hn::Add(start, Multiply::correction(kInts, input.half_sums[1] + part * kLanes));
      products[row][part] = start;
    });
#pragma GCC unroll 8
    for (int quad = half * kQuads / Scales; quad < (half + 1) * kQuads / Scales; ++quad) {
      each_sum([&](int row, int part) HWY_ATTR {
        std::int32_t weights = 0;
        std::memcpy(&weights, codes[row].codes + 4 * quad, sizeof weights);
        products[row][part] =
            Multiply::add(products[row][part], hn::Set(kInts, weights), input.quads[quad][part * kLanes]);
      });
    }
    each_sum([&](int row, int part) HWY_ATTR {
      const Floats factor = hn::Mul(splat(scales[row].scales[half][place]), load(input.scales + part * kLanes));
      sums[row][part] = fused(factor, hn::ConvertTo(kFloats, products[row][part]), sums[row][part]);
    });
  }
  if constexpr (HasOffset) {
    each_sum([&](int row, int part) HWY_ATTR {
      sums[row][part] = fused(splat(scales[row].offsets[place]), load(input.sums + part * kLanes), sums[row][part]);
    });
  }
}

/// `out` is [kBandRows][kTile].
template <bool IsSigned, bool HasOffset, int Scales>
HWY_FLATTEN HWY_NOINLINE void multiply_band(Band band, const PanelGroup* panel, Deal deal, float* out) {
  BandSums waiting[Deal::kMaxLevels + 1];  // for a partner, at each level of the butterfly
  const int depth = deal.depth();
  for (int turn = 0; turn < deal.lanes(); ++turn) {
    BandSums sums;
    each_sum([&](int row, int part) HWY_ATTR { sums[row][part] = splat(0); });
    int slot = turn * depth;
    for (int group = deal.reversed(turn); group < deal.groups; group += deal.lanes(), ++slot) {
      add_group<IsSigned, HasOffset, Scales>(band.codes + slot * kBandRows, band.scales + group / kOctet * kBandRows,
                                             group % kOctet, panel[slot], sums);
    }
    int level = 0;
    for (; (turn >> level & 1) != 0; ++level) {
      each_sum([&](int row, int part)
                   HWY_ATTR { sums[row][part] = hn::Add(waiting[level][row][part], sums[row][part]); });
    }
    each_sum([&](int row, int part) HWY_ATTR { waiting[level][row][part] = sums[row][part]; });
  }
  each_sum([&](int row, int part)
               HWY_ATTR { store(waiting[deal.levels][row][part], out + row * kTile + part * kLanes); });
}

/// Writes results[column][row] to out[row · stride + column].
HWY_INLINE void store_transposed(const float (*results)[kTile], int columns, int rows, float* out, size_t stride) {
  int column = 0;
  for (; column + 4 <= columns; column += 4) {
    float quads[kTile][4];
    for (int row = 0; row < kTile; row += kLanes) {
      hn::StoreInterleaved4(load(results[column] + row), load(results[column + 1] + row),
                            load(results[column + 2] + row), load(results[column + 3] + row), kFloats, quads[row]);
    }
    for (int row = 0; row < rows; ++row) std::memcpy(out + row * stride + column, quads[row], sizeof quads[row]);
  }
  for (; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) out[row * stride + column] = results[column][row];
  }
}

inline void multiply_panels(const Patch& patch, const PanelGroup* input, GroupCodes* codes, ScaleOctet* scales) {
  const Deal deal(patch.weights.cols);
  const int columns = patch.weights.rows;
  const size_t row_bytes = patch.weights.row_bytes();
  const auto band_at = [&](int column) { return Band{codes + column * deal.slots(), scales + column * deal.octets()}; };

  void (*multiply)(Band, const PanelGroup*, Deal, float*) = nullptr;
  quant::with_format(patch.weights.format, [&]<class Block>(Block) HWY_ATTR {
    if constexpr (!Block::kIsFloat) {
      multiply = multiply_band < Block::kIsSigned, Block::kHasOffset, Block::kHasTwoScales ? 2 : 1 > ;
      ReadAhead ahead(patch.weights);
      for (int column = 0; column < round_up(columns, kBandRows); ++column) {
        unpack_row<Block>(first_byte(patch.weights) + std::min(column, columns - 1) * row_bytes, deal,
                          band_at(column - column % kBandRows), column % kBandRows, ahead);
      }
    }
  });

  for (int row = 0; row < patch.rows; row += kTile, input += deal.slots()) {
    HWY_ALIGN float results[kUnpackedRows][kTile];
    for (int column = 0; column < columns; column += kBandRows) multiply(band_at(column), input, deal, results[column]);
    store_transposed(results, columns, std::min(kTile, patch.rows - row), patch.out + row * patch.out_stride,
                     patch.out_stride);
  }
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
