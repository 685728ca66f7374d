#pragma once

// How a decode product divides its weights and its shared memory. Worked out on the host.
//
// Each block owns a share of every matrix's rows. A thread multiplies one *unit* at a time: a stretch of a row, short
// enough to spread a small matrix over many threads, and long enough that every offset and shift in it is a constant. A
// few neighbouring threads fold their results into a *part*, and a row's sum is that of its parts. All this follows
// from the matrix's shape and format alone, so a sum is formed in the same order on any card and for any number of
// input rows. Units travel in *pieces* of a few kilobytes, which the block's warps take in turn.

#include <cstdint>
#include <span>

#include "cuda/codebook_span.h"
#include "cuda/launch.h"
#include "ops/sum_order.h"

namespace headway::cuda::decode {

inline constexpr int kWarps = 8;
inline constexpr int kThreads = kWarps * 32;

/// A warp's worth of the largest units, those of Q5_K. Two blocks with their slots fit one H100 multiprocessor.
inline constexpr int kPieceBytes = 5632;
/// Copies start and end on multiples of 16 bytes, and an unaligned read runs a little over.
inline constexpr int kSlotBytes = kPieceBytes + 32;
inline constexpr int kMaxSlots = 2;

/// Input rows that one block multiplies when there is more than one.
inline constexpr int kRowTile = 4;

inline constexpr int kMaxUnitValues = 256;

struct Cut {
  const std::uint8_t* data;
  int rows;
  int row_bytes;
  int row_units;
  unsigned reciprocal;  // 2³¹ / row_units, rounded up
  int unit_bytes;
  int piece_units;
  int fold_log2;  // units in a part
  quant::Format format;
  bool lone_groups;  // the row has an odd number of groups, so each is a unit

  [[nodiscard]] HEADWAY_PORTABLE int row_parts() const { return row_units >> fold_log2; }
};

/// Cuts the first `cols` columns of a matrix, for blocks that take up to `share` rows in one run.
Cut cut(const ops::Matrix& matrix, int cols, int share);

/// One block for each multiprocessor, or a multiple of that if their parts would take too much shared memory. If
/// several `grids` of blocks run side by side, they have two for each between them, so that all are resident at once.
int blocks_for(const Card& card, std::span<const ops::Matrix> matrices, int grids = 1);

/// Quantised inputs lie in chunks of two groups: 64 codes, then for each group its scale and that times the sum of its
/// codes. Every ninth chunk is left out, so that threads use all banks whether they take one chunk or four.
inline constexpr int kChunkBytes = 80;
HEADWAY_PORTABLE unsigned chunk_offset(unsigned chunk) { return (chunk + chunk / 8) * kChunkBytes; }

/// Where things lie in a block's dynamic shared memory. The slots come first. An offset of 0 marks a part not needed.
struct Layout {
  int rows;         // of the input, in the whole step
  int tile;         // of them in one block: 1 or kRowTile
  int slots;        // for each warp
  int width;        // of an input row
  int chunks;       // [tile][chunk_bytes]
  int chunk_bytes;  //
  int floats;       // [tile][width]: the inputs as they are, for float matrices
  int parts;        // [parts][tile]
  int bytes;
  int codebooks;  // where their first entry would lie; only those of `span` are there
  CodebookSpan span;
};

struct Needs {
  int rows = 0;
  int max_tile = kRowTile;
  int width = 0;
  int parts = 0;
  std::span<const Cut> cuts;
};

Layout lay_out(const Card& card, const Needs& needs);

}  // namespace headway::cuda::decode
