#include "cuda/decode/layout.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "quant/blocks.h"

namespace headway::cuda::decode {
namespace {

/// Rows of up to this many groups would leave too many of a warp's lanes idle, so four of them share it.
constexpr int kShortRowGroups = 24;
/// What the kernels declare statically, rounded up.
constexpr int kStaticSharedBytes = 4096;

Layout lay_out(const Needs& needs, int tile, int slots) {
  const auto is_float = [](const Cut& cut) { return quant::is_float(cut.format); };
  Layout layout{.rows = needs.rows,
                .tile = tile,
                .slots = slots,
                .groups = needs.width / quant::kGroup,
                .bytes = kWarps * slots * kSlotBytes};
  const auto take = [&](int bytes) { return std::exchange(layout.bytes, layout.bytes + round_up(bytes, 16)); };
  if (!std::ranges::all_of(needs.cuts, is_float)) {
    layout.codes = take(tile * needs.width);
    layout.scales = take(tile * layout.groups * 8);
  }
  if (std::ranges::any_of(needs.cuts, is_float)) layout.floats = take(tile * needs.width * 4);
  layout.squares = take(ceil_div(needs.width, 128) * 4);
  layout.sums = take(needs.sums * tile * 4);
  return layout;
}

}  // namespace

Cut cut(const ops::Matrix& matrix, int cols) {
  const int unit = std::max(quant::block_values(matrix.format), quant::kGroup);
  const auto unit_bytes = static_cast<int>(quant::bytes_for(matrix.format, unit));
  const int units = cols / unit;
  const int segments = ceil_div(units, kPieceBytes / unit_bytes);
  const int segment_units = ceil_div(units, segments);
  const int last_units = units - (segments - 1) * segment_units;
  const bool short_rows = cols / quant::kGroup <= kShortRowGroups;

  int piece_rows = segments == 1 && cols == matrix.cols ? kPieceBytes / (units * unit_bytes) : 1;
  if (short_rows && piece_rows > 4) piece_rows -= piece_rows % 4;

  const auto narrow = [](int value) { return static_cast<std::uint16_t>(value); };
  return {.data = reinterpret_cast<const std::uint8_t*>(matrix.data),
          .rows = matrix.rows,
          .stride = static_cast<int>(matrix.row_bytes()),
          .piece_rows = narrow(piece_rows),
          .segments = narrow(segments),
          .segment_groups = narrow(segment_units * unit / quant::kGroup),
          .segment_bytes = narrow(segment_units * unit_bytes),
          .last_groups = narrow(last_units * unit / quant::kGroup),
          .last_bytes = narrow(last_units * unit_bytes),
          .lanes_log2 = static_cast<std::uint8_t>(short_rows ? 3 : 5),
          .format = matrix.format};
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
