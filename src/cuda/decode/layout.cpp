#include "cuda/decode/layout.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "cuda/decode/notes.h"

namespace headway::cuda::decode {
namespace {

/// For all the rows of a tile.
constexpr int kMaxParts = 8192;

constexpr int kNotesBytes = sizeof(Notes);

/// Two blocks that fill a multiprocessor to within 2 KiB were seen not to share it.
constexpr int kSlackBytes = 4 << 10;

/// Two kernels overlap only on cards with this much shared memory for them.
constexpr int kLeastPairBytes = 160 << 10;

/// Beyond its half of a multiprocessor, a block may have this share of what it streams, up to a limit.
constexpr int kExtraDivisor = 8;
constexpr int kMostExtraBytes = 28 << 10;

/// For each block: enough to keep the memory busy, and too little to fill its queues.
constexpr int kWindowBytes = 32 << 10;

/// From this many rows on, loading an input leaves the memory idle for some microseconds. Weights that are asked for
/// sooner than that only slow the kernel before.
constexpr int kManyRows = 4;

/// What the window loses for each row up to that, beside experts, which have the most need of the memory.
constexpr int kNarrowingBytes = 5000;

constexpr int kMaxRounds = 4;

struct Slotting {
  int slots = kWarps;
  int rounds = 1;
  unsigned copies = 1;
};

int stream_bytes(const Portion& portion) {
  return portion.runs * portion.rows * portion.cut.row_units * portion.cut.unit_bytes;
}

/// Only the sizes of pieces: the largest portion has so many `rounds`, and every other at least one.
Layout size_pieces(const Needs& needs, int rounds) {
  int bytes = rounds * std::ranges::max(needs.portions, {}, stream_bytes).cut.unit_bytes;
  for (const Portion& portion : needs.portions) bytes = std::max(bytes, portion.cut.unit_bytes);
  return {.rounds = rounds, .piece_bytes = bytes * kSideUnits};
}

int count_pieces(const Needs& needs, int rounds) {
  const Layout sizes = size_pieces(needs, rounds);
  int pieces = 0;
  for (const auto& [cut, rows, runs] : needs.portions)
    pieces += runs * ceil_div(ceil_div(rows, 2) * cut.row_units, sizes.piece_units(cut));
  return pieces;
}

Layout arrange(const Needs& needs, int tile, Slotting slotting) {
  Layout layout{.rows = needs.rows,
                .tile = tile,
                .slots = slotting.slots,
                .workers = std::min(slotting.slots, kWarps),
                .rounds = slotting.rounds,
                .piece_bytes = size_pieces(needs, slotting.rounds).piece_bytes,
                .width = needs.width,
                .epsilon = needs.norm.epsilon};
  int parts = 0;
  for (const auto& [cut, rows, runs] : needs.portions) {
    layout.span.cover(cut.format);
    // Copies start and end on multiples of 16 bytes. The second side begins in banks that the first leaves free.
    const bool has_wide_reads = quant::bytes_for(cut.format, quant::block_values(cut.format)) % 16 == 0;
    const int turn = has_wide_reads ? 96 : 64;
    layout.side_bytes =
        std::max(layout.side_bytes, round_up(layout.piece_units(cut) * cut.unit_bytes + 32 - turn, 128) + turn);
    parts += runs * rows * cut.row_parts();
  }
  const auto take = [&](int bytes) { return std::exchange(layout.bytes, layout.bytes + round_up(bytes, 16)); };
  take(std::max(layout.slots * 2 * layout.side_bytes, needs.routes ? routing_bytes(tile) : 0));
  layout.most_pieces = count_pieces(needs, slotting.rounds);
  if (needs.starts_late) {
    // The rows fall into any number of runs, each of which may have an odd row and end within a piece.
    for (const Portion& portion : needs.portions)
      layout.most_pieces += kMaxBlockExperts * (ceil_div(portion.cut.row_units, layout.piece_units(portion.cut)) + 1);
  }
  layout.tickets = take(layout.most_pieces);
  layout.copies = layout.span.bytes > 0 ? slotting.copies : 1;
  layout.codebooks = take(layout.span.bytes * layout.copies) - layout.span.first * layout.copies;

  const int first_sheet = layout.bytes;
  const int groups = needs.width / quant::kGroup;
  const auto is_float = [](const Portion& portion) { return portion.cut.is_float; };
  if (!std::ranges::all_of(needs.portions, is_float))
    layout.chunks = take(static_cast<int>(chunk_offset(ceil_div(groups, 2))));
  const auto has_whole_rows = [&](const Portion& portion) { return portion.cut.row_units == groups; };
  if (groups > kServedUnits && groups < 4 * kServedUnits && groups % kServedUnits != 0 &&
      std::ranges::all_of(needs.portions, has_whole_rows))
    layout.repeated = kServedUnits - 1;
  if (std::ranges::any_of(needs.portions, is_float))
    layout.floats = take((groups + layout.repeated) * kFloatGroupBytes);
  if (needs.norm.weight != nullptr && needs.norm.group == needs.width)
    layout.squares = take(ceil_div(needs.width, kSegment) * 4);
  layout.kept = take(needs.kept * 4);
  layout.parts = take(parts * 4);
  layout.sheet_bytes = layout.bytes - first_sheet;
  layout.bytes = first_sheet + tile * layout.sheet_bytes;
  return layout;
}

int room_on(const Card& card) { return static_cast<int>(card.shared_bytes) - kNotesBytes; }

/// The fewest blocks that have room for the parts of these matrices, beside what else they need.
int blocks_for_parts(const Card& card, std::span<const ops::Matrix> matrices, Needs needs) {
  std::vector<Portion> odd_rows;  // since a block's share of each matrix is rounded up
  int parts = 0;
  for (const ops::Matrix& matrix : matrices) {
    odd_rows.push_back({cut(matrix, matrix.cols), 1});
    parts += matrix.rows * odd_rows.back().cut.row_parts();
  }
  // A long row of floats leaves little room for parts on the smaller cards.
  needs.portions = odd_rows;
  const Layout least = arrange(needs, 1, {kWarps / 2});
  return ceil_div(parts, std::clamp((room_on(card) - least.bytes) / 4, kMaxParts / ops::kMaxStepRows,
                                    kMaxParts / std::min(needs.rows, ops::kMaxStepRows)));
}

/// In quarters of a round. Beginning a piece takes one, and a wait for its weights three.
double time_for(const Needs& needs, const Layout& layout, int pieces) {
  const int warps = layout.workers;
  const bool has_codebook = layout.span.bytes > 0;
  const double piece = (4 * layout.rounds + 1) * (has_codebook && layout.copies == 1 ? 1.1 : 1);
  // Over many turns the warps drift apart, so a turn that is not full costs less.
  const double turns = pieces <= 2 * warps ? ceil_div(pieces, warps) : 0.5 + static_cast<double>(pieces) / warps;

  // Spare slots hide that wait. Formats with a codebook are slower, and so need fewer bytes on their way.
  const Cut most = std::ranges::max(needs.portions, {}, stream_bytes).cut;
  const double spare_bytes = 2.0 * (layout.slots - warps) * layout.piece_units(most) * most.unit_bytes;
  const double hidden = std::min(1.0, spare_bytes / (has_codebook ? kWindowBytes * 3 / 8 : kWindowBytes));
  const double waits = std::max(0.0, static_cast<double>(pieces - layout.slots) / warps) * (1 - hidden);
  return turns * piece + 3 * waits + (needs.starts_late ? 2 * layout.rounds : 0);
}

/// The quickest layout within `bytes` that leaves few warps idle for lack of slots.
std::optional<Layout> quickest(const Needs& needs, int tile, int bytes) {
  std::optional<Layout> best;
  double least_time = 0;
  for (int rounds = 1; rounds <= kMaxRounds; ++rounds) {
    const int pieces = count_pieces(needs, rounds);
    const int fewest = std::min(ceil_div(pieces, ceil_div(pieces, kWarps)), kWarps * 3 / 4);
    for (const unsigned copies : {32, 16, 1}) {  // of codebooks; fewer would spare the banks little
      for (int slots = std::min(pieces, kMaxSlots); slots >= fewest; --slots) {
        const Layout layout = arrange(needs, tile, {slots, rounds, copies});
        if (layout.bytes > bytes) continue;
        if (const double time = time_for(needs, layout, pieces); !best || time < least_time) {
          best = layout;
          least_time = time;
        }
        break;
      }
    }
  }
  return best;
}

}  // namespace

Cut cut(const ops::Matrix& matrix, int cols) {
  const auto [unit_groups, row_units, fold_log2] =
      quant::with_format(matrix.format, [&]<class Block>(Block) { return ops::sum_order<Block>(cols); });
  const int unit_bytes = static_cast<int>(quant::bytes_for(matrix.format, cols)) / row_units;
  return {.data = reinterpret_cast<const std::uint8_t*>(matrix.data),
          .rows = matrix.rows,
          .row_bytes = static_cast<int>(matrix.row_bytes()),
          .row_units = row_units,
          .reciprocal = ceil_div<unsigned>(1U << 31, row_units),
          .unit_bytes = unit_bytes,
          .fold_log2 = fold_log2,
          .unit_groups = unit_groups,
          .format = matrix.format,
          .is_float = quant::is_float(matrix.format)};
}

int blocks_for(const Card& card, std::span<const ops::Matrix> matrices, const Needs& needs, int grids) {
  const int wave = std::max(card.multiprocessors / grids, 1);
  const int blocks = blocks_for_parts(card, matrices, needs);
  return blocks <= wave ? wave : round_up(blocks, 2 * wave);
}

Layout lay_out(const Card& card, const Needs& needs) {
  // A kernel's weights arrive while the one before it runs, if a multiprocessor holds a block of each.
  const int room = room_on(card);
  const int pair = room - kNotesBytes - kReservedBytes - kSlackBytes;
  const int beside = needs.wake.resident_bytes;
  const bool overlaps = card.dependent_launch && pair > kLeastPairBytes;
  int streamed = 0;
  for (const Portion& portion : needs.portions) streamed += stream_bytes(portion);

  // Each tile reads the weights again, which costs more than it does to leave half of the warps idle.
  for (int tiles = ceil_div(needs.rows, needs.max_tile); tiles <= needs.rows; ++tiles) {
    const int tile = ceil_div(needs.rows, tiles);
    const bool is_one_wave = needs.blocks * tiles <= card.multiprocessors;
    const bool may_take_more =
        tile < kManyRows && is_one_wave && !needs.routes && !needs.wake.is_brief && !needs.is_before_mixer;
    const int extra = may_take_more ? std::min(streamed / kExtraDivisor, kMostExtraBytes) : 0;
    const int wanted = std::min(pair / 2 + extra, pair - beside);
    auto layout = quickest(needs, tile, overlaps ? wanted : room);
    for (int slots = kWarps; !layout && slots >= (tile > 1 ? kWarps / 2 : 1); --slots) {
      if (const Layout least = arrange(needs, tile, {slots}); least.bytes <= room) layout = least;
    }
    if (!layout) continue;

    // If any multiprocessor has no room at first, two blocks go to another and take twice as long, unless they cannot.
    const bool may_pile_up = card.dependent_launch && is_one_wave && (beside == 0 || layout->bytes > pair - beside);
    if (may_pile_up) layout->bytes = std::max(layout->bytes, (pair + kSlackBytes) / 2 + kReservedBytes);
    const int window =
        kWindowBytes - (needs.wake.streams_experts ? kNarrowingBytes * std::min(needs.rows, kManyRows) : 0);
    if (overlaps && !needs.starts_late) layout->window = std::max(1, window / (2 * layout->side_bytes));
    if (overlaps && needs.starts_late && tile > 1) layout->window = kWarps;  // so that all get to work sooner
    return *layout;
  }
  fail("rows of {} values are too long for this card's {} KiB of shared memory", needs.width, card.shared_bytes >> 10);
}

int float_blocks_for(const Card& card, std::span<const ops::Matrix> matrices, const Needs& needs, int blocks) {
  std::vector<ops::Matrix> kinds[2];
  size_t bytes[2] = {};
  for (const ops::Matrix& matrix : matrices) {
    const int kind = quant::is_float(matrix.format) ? 1 : 0;
    kinds[kind].push_back(matrix);
    bytes[kind] += matrix.bytes();
  }
  if (kinds[0].empty() || kinds[1].empty()) return 0;
  const int least = blocks_for_parts(card, kinds[1], needs);
  const int most = blocks - blocks_for_parts(card, kinds[0], needs);
  // By bytes, and half a block more, since they have fewer slots.
  const size_t all = bytes[0] + bytes[1];
  return least <= most ? std::clamp(static_cast<int>(ceil_div(bytes[1] * blocks + all / 2, all)), least, most) : 0;
}

std::array<Layout, 2> lay_out_apart(const Card& card, Needs needs) {
  std::vector<Portion> portions[2];
  for (const Portion& portion : needs.portions) portions[portion.cut.is_float ? 1 : 0].push_back(portion);
  while (true) {
    std::array<Layout, 2> layouts{};
    for (int i = 0; i < 2; ++i) {
      needs.portions = portions[i];
      layouts[i] = lay_out(card, needs);
    }
    if (layouts[0].tile == layouts[1].tile) return layouts;
    needs.max_tile = std::min(layouts[0].tile, layouts[1].tile);
  }
}

}  // namespace headway::cuda::decode
