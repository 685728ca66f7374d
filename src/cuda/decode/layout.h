#pragma once

// How a decode product divides its weights and its shared memory. Worked out on the host.
//
// Each block owns a share of every matrix's rows. Those rows are cut into pieces of a few kilobytes, which the block's
// warps take in turn, each through slots of its own in shared memory. The cut follows from the matrix's shape and
// format alone, so a row's sum is formed in the same order on any card and for any number of input rows.

#include <cstdint>
#include <span>

#include "cuda/launch.h"

namespace headway::cuda::decode {

inline constexpr int kWarps = 16;
inline constexpr int kThreads = kWarps * 32;

/// Two rows of 2,560 Q4_K weights. Two blocks, each with two such slots for a warp, fit one H100 multiprocessor.
inline constexpr int kPieceBytes = 2880;
/// Copies start and end on multiples of 16 bytes, and an unaligned read runs a little over.
inline constexpr int kSlotBytes = kPieceBytes + 32;
inline constexpr int kMaxSlots = 2;

/// Input rows that one block multiplies when there is more than one.
inline constexpr int kRowTile = 4;

/// A piece is `piece_rows` whole rows or, where a row is too long for that, one of its segments.
struct Cut {
  const std::uint8_t* data;
  int rows;
  int stride;  // bytes from one row to the next
  std::uint16_t piece_rows;
  std::uint16_t segments;
  std::uint16_t segment_groups;  // of 32 values
  std::uint16_t segment_bytes;
  std::uint16_t last_groups;  // the last segment may be shorter
  std::uint16_t last_bytes;
  std::uint8_t lanes_log2;  // 8 or 32 lanes share a row
  quant::Format format;
};

/// Cuts the first `cols` columns of a matrix.
Cut cut(const ops::Matrix& matrix, int cols);
inline Cut cut(const ops::Matrix& matrix) { return cut(matrix, matrix.cols); }

/// The sums that a block keeps for its share of a matrix, when `blocks` blocks divide it.
inline int sums_for(const Cut& cut, int blocks) { return ceil_div(cut.rows, blocks) * cut.segments; }

/// The most columns of the residual that one block deals with: a thread for each stream of each.
inline constexpr int kMaxBlockColumns = kThreads / ops::kMaxStreams;

/// One block for each multiprocessor, or a multiple of that if a block would get more than `most` of the `rows`.
inline int blocks_for(const Card& card, int rows, int most) {
  return round_up(ceil_div(rows, most), card.multiprocessors);
}

/// Where things lie in a block's dynamic shared memory. The slots come first. An offset of 0 marks a part not needed.
struct Layout {
  int rows;     // of the input, in the whole step
  int tile;     // of them in one block: 1 or kRowTile
  int slots;    // for each warp
  int groups;   // of 32 values in one input row
  int codes;    // [tile][2][groups] × 16 int8 inputs; the halves of a group lie apart so that lanes use all banks
  int scales;   // [tile][groups] × (scale, scale × the sum of the codes)
  int floats;   // [tile][groups × 32] inputs as they are, for float matrices
  int squares;  // a norm's partial sums, one for each 128 values
  int sums;     // [sums][tile]
  int bytes;
};

struct Needs {
  int rows = 0;
  int max_tile = kRowTile;
  int width = 0;  // of an input row
  int sums = 0;
  std::span<const Cut> cuts;
};

Layout lay_out(const Card& card, const Needs& needs);

}  // namespace headway::cuda::decode
