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

/// The bands of up to kUnpackedRows rows of weights.
struct Unpacked {
  [[nodiscard]] Band band(int first_row) const {
    return {codes + first_row * deal.slots(), scales + first_row * deal.octets()};
  }

  Deal deal;
  GroupCodes* codes;
  ScaleOctet* scales;
};

/// The last row stands in for those that its band lacks.
template <class Block>
HWY_FLATTEN HWY_NOINLINE void unpack_rows(const std::uint8_t* start, size_t row_bytes, int rows, Unpacked out) {
  const Deal deal = out.deal;
  const ReadAhead ahead(start, row_bytes, rows);
  size_t distances[kOctet];  // of each group's codes from those of the octet's first
  for (int place = 0; place < kOctet; ++place) distances[place] = deal.slot(place) * kBandRows * sizeof(GroupCodes);

  for (int row = 0; row < round_up(rows, kBandRows); ++row) {
    const std::uint8_t* data = start + std::min(row, rows - 1) * row_bytes;
    const int place_in_band = row % kBandRows;
    const Band band = out.band(row - place_in_band);
    unpack_scales<Block>(data, deal.groups, band.scales + place_in_band, kBandRows);
    each_octet<Block>(data, deal.groups, [&](int octet, const auto& weights) HWY_ATTR {
      ahead.passed(weights);
      auto* first = reinterpret_cast<std::uint8_t*>(band.codes + deal.slot(octet * kOctet) * kBandRows + place_in_band);
#pragma GCC unroll 8
      for (int place = 0; place < kOctet; ++place) {
        const auto codes = weights[place].codes;
        for (int part = 0; part < Lanes::kRegisters; ++part) {
          hn::StoreU(Products<Block::kIsSigned>::biased(codes.parts[part]), Lanes::kTag,
                     first + distances[place] + part * Lanes::kWidth);
        }
      }
    });
  }
}

/// The weights that will be unpacked next, which are brought into the second-level cache a little at a time.
struct Upcoming {
  HWY_INLINE void fetch_some() {
    constexpr int kLines = ceil_div(4, kParts);
    if (fetched >= bytes) return;
#pragma GCC unroll 4
    for (int line = 0; line < kLines; ++line, fetched += kCacheLine) __builtin_prefetch(start + fetched, 0, 2);
  }

  const std::uint8_t* start;
  size_t bytes;
  size_t fetched = 0;
};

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
#pragma GCC unroll 2
    for (int first = half * kQuads / Scales; first < (half + 1) * kQuads / Scales; first += 4) {
      each_sum([&](int row, int part) HWY_ATTR {
        const auto weights = [&](int i) HWY_ATTR {
          std::int32_t quad = 0;
          std::memcpy(&quad, codes[row].codes + 4 * (first + i), sizeof quad);
          return hn::Set(kInts, quad);
        };
        products[row][part] = Multiply::template add<4>(products[row][part], weights,
                                                        [&](int i) { return input.quads[first + i][part * kLanes]; });
      });
    }
    each_sum([&](int row, int part) HWY_ATTR {
      const Floats factor =
          hn::Mul(splat(scales[row].scales[place * Scales + half]), load(input.scales + part * kLanes));
      sums[row][part] = fused(factor, hn::ConvertTo(kFloats, products[row][part]), sums[row][part]);
    });
  }
  if constexpr (HasOffset && Scales == 2) {
    for (int half = 0; half < Scales; ++half) {
      each_sum([&](int row, int part) HWY_ATTR {
        const Floats factor =
            hn::Mul(splat(scales[row].offsets[place * Scales + half]), load(input.scales + part * kLanes));
        const auto total = hn::LoadU(kInts, input.half_sums[half] + part * kLanes);
        sums[row][part] = fused(factor, hn::ConvertTo(kFloats, total), sums[row][part]);
      });
    }
  } else if constexpr (HasOffset) {
    each_sum([&](int row, int part) HWY_ATTR {
      sums[row][part] = fused(splat(scales[row].offsets[place]), load(input.sums + part * kLanes), sums[row][part]);
    });
  }
}

/// `out` is [kBandRows][kTile].
template <bool IsSigned, bool HasOffset, int Scales>
HWY_FLATTEN HWY_NOINLINE void multiply_band(Band band, const PanelGroup* panel, Deal deal, Upcoming& upcoming,
                                            float* out) {
  BandSums waiting[Deal::kMaxLevels + 1];  // for a partner, at each level of the butterfly
  const int depth = deal.depth();
  for (int turn = 0; turn < deal.lanes(); ++turn) {
    BandSums sums;
    each_sum([&](int row, int part) HWY_ATTR { sums[row][part] = splat(0); });
    int slot = turn * depth;
    for (int group = deal.reversed(turn); group < deal.groups; group += deal.lanes(), ++slot) {
      upcoming.fetch_some();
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
inline HWY_NOINLINE void store_transposed(const float (*results)[kTile], int columns, int rows, float* out,
                                          size_t stride) {
  if (columns < kUnpackedRows) {
    for (int row = 0; row < rows; ++row) {
      for (int column = 0; column < columns; ++column) out[row * stride + column] = results[column][row];
    }
    return;
  }
  // Each row is written in one go, since the rows often compete for one set of the cache.
  HWY_ALIGN float quads[kUnpackedRows / 4][kTile][4];
  for (int column = 0; column < kUnpackedRows; column += 4) {
    for (int row = 0; row < kTile; row += kLanes) {
      hn::StoreInterleaved4(load(results[column] + row), load(results[column + 1] + row),
                            load(results[column + 2] + row), load(results[column + 3] + row), kFloats,
                            quads[column / 4][row]);
    }
  }
  for (int row = 0; row < rows; ++row, out += stride) {
#pragma GCC unroll 8
    for (int column = 0; column < kUnpackedRows; column += 4) {
      std::memcpy(out + column, quads[column / 4][row], sizeof quads[0][0]);
    }
  }
}

template <class Block>
void multiply_panels_of(const Patch& patch, const PanelGroup* input, Unpacked unpacked) {
  const Deal deal = unpacked.deal;
  const size_t row_bytes = patch.weights.row_bytes();
  for (int first = 0; first < patch.weights.rows; first += kUnpackedRows) {
    const int columns = std::min(kUnpackedRows, patch.weights.rows - first);
    const std::uint8_t* weights = first_byte(patch.weights) + first * row_bytes;
    unpack_rows<Block>(weights, row_bytes, columns, unpacked);

    Upcoming upcoming{weights + columns * row_bytes,
                      std::min(kUnpackedRows, patch.weights.rows - first - columns) * row_bytes};
    for (int row = 0; row < patch.rows; row += kTile) {
      const int rows = std::min(kTile, patch.rows - row);
      float* out = patch.out + row * patch.out_stride + first;
      for (int i = 0; i < rows; ++i) {
        for (int column = 0; column < columns; column += kTile)
          __builtin_prefetch(out + i * patch.out_stride + column, 1, 2);
      }
      HWY_ALIGN float results[kUnpackedRows][kTile];
      for (int column = 0; column < columns; column += kBandRows) {
        multiply_band<Block::kIsSigned, Block::kHasOffset, kScalesPerGroup<Block>>(
            unpacked.band(column), input + row / kTile * deal.slots(), deal, upcoming, results[column]);
      }
      store_transposed(results, columns, rows, out, patch.out_stride);
    }
  }
}

inline void multiply_panels(const Patch& patch, const PanelGroup* input, GroupCodes* codes, ScaleOctet* scales) {
  quant::with_format(patch.weights.format, [&]<class Block>(Block) {
    if constexpr (!Block::kIsFloat) multiply_panels_of<Block>(patch, input, {Deal(patch.weights.cols), codes, scales});
  });
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
