// A block matrix times rows of int8 input, with the bits that a GPU's decode kernels give: see ops/sum_order.h. A lane
// has a row of weights and the input is broadcast, so nothing is summed across lanes and their number does not matter.

#if defined(HEADWAY_CPU_MULTIPLY_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_MULTIPLY_BLOCKS_INL_H
#undef HEADWAY_CPU_MULTIPLY_BLOCKS_INL_H
#else
#define HEADWAY_CPU_MULTIPLY_BLOCKS_INL_H
#endif

#include <algorithm>
#include <bit>

#include "cpu/simd/band-inl.h"
#include "cpu/simd/group_product-inl.h"
#include "cpu/simd/prefetcher.h"
#include "ops/sum_order.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The groups that are unpacked at a time for several rows of input. No part of the sum is longer, and they fit the L1
/// cache.
inline constexpr int kChunkGroups = 32;
static_assert(ops::kMostUnitGroups<quant::Q4_K> << ops::kMaxFoldLog2 == kChunkGroups);

/// The rows of input that share a reading of those.
inline constexpr int kMostRows = kLanes == 16 ? 8 : 4;

/// Adds up units in their order, for each of `Rows` rows of input.
template <int Rows>
struct Totals {
  /// `sums` is used up.
  HWY_INLINE void add_unit(unsigned unit, int fold_log2, Floats (&sums)[Rows]) {
    int level = 0;
    for (; level < fold_log2 && (unit >> level & 1) != 0; ++level) {
      each_row<Rows>([&](int row) HWY_ATTR { sums[row] = hn::Add(waiting[level][row], sums[row]); });
    }
    if (level < fold_log2) return each_row<Rows>([&](int row) HWY_ATTR { waiting[level][row] = sums[row]; });
    each_row<Rows>([&](int row) HWY_ATTR { so_far[row] = hn::Add(so_far[row], sums[row]); });
  }

  Floats so_far[Rows];
  Floats waiting[ops::kMaxFoldLog2][Rows];  // for a neighbour, at each level of the butterfly
};

/// A band's bytes for each group of its rows.
template <class Block>
inline constexpr size_t kBandGroupBytes = ceil_div<size_t>(kLanes * Block::kBytes, Block::kGroups);

/// One row of input meets the weights as they are unpacked.
template <class Block, class Product>
HWY_FLATTEN HWY_NOINLINE Floats multiply_band(const Band& band, const InputGroup* input, ops::SumOrder order,
                                              Prefetcher ahead) {
  const unsigned unit_groups =
      Block::kGroups >= ops::kMostUnitGroups<Block> ? ops::kMostUnitGroups<Block> : order.unit_groups;
  Totals<1> totals;
  totals.so_far[0] = splat(0);
  Floats sums[1] = {splat(0)};
  unsigned unit = 0;
  band.each_group<Block>(0, order.units * order.unit_groups, [&](int group, int place, Unpacked weights) HWY_ATTR {
    ahead.advance<kBandGroupBytes<Block>>();
    Product::prepare(weights, weights);
    Product::add(weights, input + group, 0, sums);
    if (((place + 1) & (unit_groups - 1)) != 0) return;
    totals.add_unit(unit++, order.fold_log2, sums);
    sums[0] = splat(0);
  });
  return totals.so_far[0];
}

/// With more rows, half of the next band is fetched during the unpacking, and the rest during the products.
template <class Block>
inline constexpr size_t kFetchedWhileUnpacking = kBandGroupBytes<Block> / 2;

template <class Block, class Product>
HWY_FLATTEN HWY_NOINLINE void unpack_chunk(const Band& band, int begin, int end, Prefetcher& ahead, Unpacked* out) {
  band.each_group<Block>(begin, end, [&](int group, int /*place*/, const Unpacked& weights) HWY_ATTR {
    ahead.advance<kFetchedWhileUnpacking<Block>>();
    Product::prepare(weights, out[group - begin]);
  });
}

/// Some unpacked groups of a band, and where their products go.
struct Chunk {
  const Unpacked* weights;
  int groups;
  bool is_first;
  ops::SumOrder order;
  const InputGroup* input;  // the first row's first of these groups
  float* out;
  size_t out_stride;
  size_t columns;
  Prefetcher& ahead;
  size_t bytes_ahead;  // for each unit of each pass over the groups
};

template <class Product, int Rows>
HWY_FLATTEN HWY_NOINLINE void multiply_chunk(const Chunk& chunk, int first_row) {
  const ops::SumOrder order = chunk.order;
  const size_t input_stride = static_cast<size_t>(order.units) * order.unit_groups;
  const InputGroup* input = chunk.input + first_row * input_stride;
  const auto out = [&](int row) { return chunk.out + (first_row + row) * chunk.out_stride; };

  Totals<Rows> totals;
  each_row<Rows>([&](int row) HWY_ATTR {
    totals.so_far[row] = chunk.is_first ? splat(0) : hn::LoadN(kFloats, out(row), chunk.columns);
  });
  const Unpacked* weights = chunk.weights;
  for (unsigned unit = 0; weights < chunk.weights + chunk.groups; ++unit) {
    chunk.ahead.advance(chunk.bytes_ahead);
    Floats sums[Rows];
    each_row<Rows>([&](int row) HWY_ATTR { sums[row] = splat(0); });
    for (int i = 0; i < order.unit_groups; ++i) Product::add(*weights++, input++, input_stride, sums);
    totals.add_unit(unit, order.fold_log2, sums);
  }
  each_row<Rows>([&](int row) HWY_ATTR { hn::StoreN(totals.so_far[row], kFloats, out(row), chunk.columns); });
}

template <class Product, int Rows = kMostRows>
void multiply_chunk_by_rows(const Chunk& chunk, int row, int end) {
  for (; row + Rows <= end; row += Rows) multiply_chunk<Product, Rows>(chunk, row);
  if constexpr (Rows > 1) multiply_chunk_by_rows<Product, Rows / 2>(chunk, row, end);
}

/// What to prefetch during the band at `column`: the processor's own prefetcher cannot follow so many short rows. With
/// nothing to come, it is the band itself.
inline const std::byte* ahead_of(const Patch& patch, size_t row_bytes, int column) {
  constexpr size_t kLeastDistance = size_t{16} << 10;
  const size_t bytes = patch.weights.rows * row_bytes;
  const size_t own = column * row_bytes;
  const size_t ahead = own + std::min(std::max(kLeastDistance, kLanes * row_bytes), bytes);
  if (ahead < bytes) return patch.weights.data + ahead;
  return patch.next != nullptr ? patch.next + (ahead - bytes) : patch.weights.data + own;
}

template <class Block, class Product>
void multiply_blocks_of(const Patch& patch, const InputGroup* input) {
  const int groups = patch.weights.cols / quant::kGroup;
  const ops::SumOrder order = ops::sum_order<Block>(patch.weights.cols);
  const size_t row_bytes = patch.weights.row_bytes();
  const size_t passes = patch.rows / kMostRows + std::popcount<unsigned>(patch.rows % kMostRows);
  const size_t bytes_ahead =
      ceil_div((kBandGroupBytes<Block> - kFetchedWhileUnpacking<Block>)*order.unit_groups, passes);
  for (int column = 0; column < patch.weights.rows; column += kLanes) {
    const Band band(patch.weights, row_bytes, column);
    const size_t columns = band.rows();
    Prefetcher ahead(ahead_of(patch, row_bytes, column), kLanes * row_bytes);
    if (!kIsBaseline && patch.rows == 1) {
      hn::StoreN(multiply_band<Block, Product>(band, input, order, ahead), kFloats, patch.out + column, columns);
      continue;
    }
    for (int first = 0; first < groups; first += kChunkGroups) {
      const int count = std::min(kChunkGroups, groups - first);
      Unpacked weights[kChunkGroups];
      unpack_chunk<Block, Product>(band, first, first + count, ahead, weights);
      multiply_chunk_by_rows<Product>({weights, count, first == 0, order, input + first, patch.out + column,
                                       patch.out_stride, columns, ahead, bytes_ahead},
                                      0, patch.rows);
    }
  }
}

template <Adding How>
void multiply_blocks(const Patch& patch, const InputGroup* input) {
  quant::with_format(patch.weights.format, [&]<class Block>(Block) {
    if constexpr (!Block::kIsFloat) multiply_blocks_of<Block, GroupProductFor<Block, How>>(patch, input);
  });
}

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
