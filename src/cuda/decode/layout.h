// How a decode product divides its weights and its shared memory. Worked out on the host.
//
// Each block owns a share of every matrix's rows. A thread unpacks one *unit* at a time, a short stretch of a row, and
// multiplies it by each input row. A few threads fold their results into a *part*, and a row's sum is that of its
// parts. All this follows from the matrix's shape and format alone, so a sum is formed in the same order on any card
// and for any number of input rows.
//
// Units travel in *pieces*, through *slots* of shared memory, and the block's warps claim them in order. A piece has a
// few *rounds* of one unit for each lane. Two neighbouring lanes have the same unit of two rows, its *sides*, since
// shared memory then serves their input in half the time.
#pragma once

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <span>

#include "cuda/codebook_span.h"
#include "cuda/launch.h"
#include "ops/sum_order.h"

namespace headway::cuda::decode {

inline constexpr int kWarps = 16;
inline constexpr int kThreads = kWarps * 32;

/// The units on each side of a round.
inline constexpr int kSideUnits = 16;
inline constexpr int kMaxSlots = 2 * kWarps;
inline constexpr int kMaxUnitValues = 128;

/// What the driver puts ahead of each block's shared memory.
inline constexpr int kReservedBytes = 1024;

/// Until experts are chosen, their slots are working memory of this size at least.
constexpr int routing_bytes(int tile) { return 2176 + tile * 6912; }

/// The values of an input row that a warp loads at one time.
inline constexpr int kSegment = 256;

struct Cut {
  const std::uint8_t* data;
  int rows;
  int row_bytes;
  int row_units;
  unsigned reciprocal;  // 2³¹ / row_units, rounded up
  int unit_bytes;
  int fold_log2;  // units in a part
  int unit_groups;
  int piece_units;  // on a side; set once there is a layout
  quant::Format format;
  bool is_float;

  [[nodiscard]] HEADWAY_PORTABLE int row_parts() const { return row_units >> fold_log2; }
};

/// Cuts the first `cols` columns of a matrix.
Cut cut(const ops::Matrix& matrix, int cols);

/// Quantised inputs lie in chunks of two groups: 64 codes, then for each group its scale and that times the sum of its
/// codes. Every ninth chunk is left out, so that threads use all banks whether they take one chunk or two.
inline constexpr int kChunkBytes = 80;
HEADWAY_PORTABLE unsigned chunk_offset(unsigned chunk) { return (chunk + chunk / 8) * kChunkBytes; }

/// Inputs that stay floats lie in groups of four octets, with a gap for the same reason. A thread takes a group's
/// octets in an order that spreads the weights over the banks too, and the inputs lie in that order.
inline constexpr int kFloatGroupBytes = 144;
HEADWAY_PORTABLE unsigned octet_in_turn(unsigned group, unsigned turn) { return (group ^ turn) % 4; }

/// The units that shared memory serves at once. If a row of floats ends among them, those of the next would meet them
/// in the banks. So a short row, in which that is the rule, is followed by a copy of its start.
inline constexpr int kServedUnits = 8;

/// Where things lie in a block's shared memory, after its notes. The slots come first, then the pieces' tickets,
/// the codebooks, and then a *sheet* for each input row. An offset of 0 marks something that is not needed.
struct Layout {
  int rows;  // of the input, in the whole step
  int tile;  // of them in one block
  int slots;
  int workers;           // warps that multiply, each in one of the slots
  int rounds;            // in a piece, at most
  int piece_bytes;       // on a side, at most
  int window = INT_MAX;  // of the first pieces, how many may be on their way at once
  int side_bytes;        // a slot has two
  int width;             // of an input row
  float epsilon;         // of its norm
  int tickets;           // a byte for each piece
  int most_pieces;
  int codebooks;  // where their first entry would lie; only those of `span` are there
  CodebookSpan span;
  unsigned copies;  // of each entry, side by side: 1, or enough to spare the lanes most conflicts in the banks

  // In the first sheet.
  int chunks;
  int floats;
  int repeated;  // groups of floats that follow the row again
  int squares;   // the sum for each segment, for a norm over the whole row
  int kept;
  int parts;
  int sheet_bytes;

  int bytes;

  /// A format with long units takes fewer rounds, so that the slots need not be larger for it.
  [[nodiscard]] int piece_units(const Cut& cut) const {
    return std::clamp(piece_bytes / (kSideUnits * cut.unit_bytes), 1, rounds) * kSideUnits;
  }
};

/// The most that one block takes of some matrices: `runs` times so many `rows`.
struct Portion {
  Cut cut;
  int rows;
  int runs = 1;
};

struct Needs {
  int rows = 0;
  int max_tile = ops::kMaxStepRows;
  int width = 0;
  std::span<const Portion> portions;
  ops::Norm norm;                // of the input
  int kept = 0;                  // floats for each input row, which the stage uses as it likes
  bool routes = false;           // whether the weights are experts
  bool starts_late = false;      // whether they can be asked for only after the wait
  bool is_before_mixer = false;  // which needs all of its half of a multiprocessor
  int blocks = 0;                // for each tile
  Wake wake;                     // of the kernel before
};

/// One block for each multiprocessor, or a multiple of that if the parts would take too much shared memory. Several
/// `grids` of blocks that run side by side share the multiprocessors. The needs have no portions yet.
int blocks_for(const Card& card, std::span<const ops::Matrix> matrices, const Needs& needs, int grids = 1);

Layout lay_out(const Card& card, const Needs& needs);

/// How many of the `blocks` take the float matrices, if there are others too. A block that held its input in both forms
/// would take longer to load it, and have little room for slots. 0 if either kind would lack room for its parts.
int float_blocks_for(const Card& card, std::span<const ops::Matrix> matrices, const Needs& needs, int blocks);

/// For the blocks that take the other portions, and for those. Both have the same tile.
std::array<Layout, 2> lay_out_apart(const Card& card, Needs needs);

}  // namespace headway::cuda::decode
