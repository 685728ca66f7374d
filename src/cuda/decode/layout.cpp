#include "cuda/decode/layout.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"

namespace headway::cuda::decode {
namespace {

constexpr int kWarpUnits = 32;
constexpr int kMaxBlockParts = 2048;
/// What the kernels declare statically, rounded up.
constexpr int kStaticSharedBytes = 6144;

/// Whole rounds of a warp waste no lanes, but a short run should arrive in as few pieces as it can.
int piece_units(int units, int unit_bytes) {
  constexpr int kMaxFold = 1 << ops::kMaxFoldLog2;
  const int most = kPieceBytes / unit_bytes / kMaxFold * kMaxFold;
  if (units > 2 * most) return most / kWarpUnits * kWarpUnits;
  const int even = ceil_div(units, ceil_div(units, most));
  return std::min(most, round_up(even, kWarpUnits));
}

Layout lay_out(const Needs& needs, int tile, int slots) {
  const auto is_float = [](const Cut& cut) { return quant::is_float(cut.format); };
  Layout layout{.rows = needs.rows,
                .tile = tile,
                .slots = slots,
                .width = needs.width,
                .chunk_bytes = static_cast<int>(chunk_offset(ceil_div(needs.width, 2 * quant::kGroup))),
                .bytes = kWarps * slots * kSlotBytes};
  for (const Cut& cut : needs.cuts) layout.span.cover(cut.format);
  layout.codebooks = std::exchange(layout.bytes, layout.bytes + layout.span.bytes) - layout.span.first;
  const auto take = [&](int bytes) { return std::exchange(layout.bytes, layout.bytes + tile * bytes); };
  if (!std::ranges::all_of(needs.cuts, is_float)) layout.chunks = take(layout.chunk_bytes);
  if (std::ranges::any_of(needs.cuts, is_float)) layout.floats = take(needs.width * 4);
  layout.parts = take(needs.parts * 4);
  return layout;
}

}  // namespace

Cut cut(const ops::Matrix& matrix, int cols, int share) {
  const auto [lone_groups, row_units, fold_log2] =
      quant::with_format(matrix.format, [&]<class Block>(Block) { return ops::sum_order<Block>(cols); });
  const int unit_bytes = static_cast<int>(quant::bytes_for(matrix.format, cols)) / row_units;
  return {.data = reinterpret_cast<const std::uint8_t*>(matrix.data),
          .rows = matrix.rows,
          .row_bytes = static_cast<int>(matrix.row_bytes()),
          .row_units = row_units,
          .reciprocal = ceil_div<unsigned>(1U << 31, row_units),
          .unit_bytes = unit_bytes,
          .piece_units = piece_units(share * row_units, unit_bytes),
          .fold_log2 = fold_log2,
          .format = matrix.format,
          .lone_groups = lone_groups};
}

int blocks_for(const Card& card, std::span<const ops::Matrix> matrices, int grids) {
  std::vector<Cut> cuts;
  int parts = 0;
  int odd_parts = 0;  // since a block's share of each matrix is rounded up
  for (const ops::Matrix& matrix : matrices) {
    cuts.push_back(cut(matrix, matrix.cols, 1));
    parts += matrix.rows * cuts.back().row_parts();
    odd_parts += cuts.back().row_parts();
  }
  // A long row of floats leaves little room for parts on the smaller cards.
  const Layout least = lay_out({.width = matrices.front().cols, .parts = odd_parts, .cuts = cuts}, 1, 1);
  const int room = (static_cast<int>(card.shared_bytes) - kStaticSharedBytes - least.bytes) / 4;
  const int wave = std::clamp(2 * card.multiprocessors / grids, 1, card.multiprocessors);
  return round_up(ceil_div(parts, std::clamp(room, 1, kMaxBlockParts)), wave);
}

Layout lay_out(const Card& card, const Needs& needs) {
  for (const int tile : {needs.rows > 1 ? needs.max_tile : 1, 1}) {
    for (const int slots : {kMaxSlots, 1}) {
      const Layout layout = lay_out(needs, tile, slots);
      if (layout.bytes + kStaticSharedBytes <= static_cast<int>(card.shared_bytes)) return layout;
    }
  }
  fail("rows of {} values are too long for this card's {} KiB of shared memory", needs.width, card.shared_bytes >> 10);
}

}  // namespace headway::cuda::decode
