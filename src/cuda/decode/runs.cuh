// Which rows of which matrices a block multiplies, and how they are cut into pieces.
#pragma once

#include "cuda/decode/dots.cuh"
#include "cuda/math.cuh"

namespace headway::cuda::decode {

__device__ __forceinline__ Share share_of(int rows, int block, int blocks) {
  return share_of(rows, block, blocks, reciprocal(static_cast<float>(blocks)));
}

/// Rows that a block multiplies. Their first half is one side of the pieces, and the rest is the other. The rows of a
/// side lie in one stretch of memory.
struct Run {
  int matrix = 0;             // among the job's cuts
  Share share{};              // no rows for a lane without a run
  int input = 0;              // the input's group that a row starts at
  size_t offset = 0;          // in bytes, of the weights
  unsigned skipped_rows = 0;  // of the input, as bits; not all of them
};

/// One warp fills the table, in which lane r describes run r.
__device__ __forceinline__ void note_run(const Layout& layout, const Run& run, const Cut& cut) {
  static_assert(kMaxRuns == kWarp);
  RunTable& table = notes().runs;
  const int lane = thread_number() % kWarp;
  const int first_rows = (run.share.count + 1) / 2;
  const int own = run.share.count * cut.row_parts() << 16 |
                  quotient(first_rows * cut.row_units + cut.piece_units - 1, cut.piece_units);
  const unsigned before = sum_earlier_lanes(own);  // of parts and of pieces
  const int first_piece = table.first_pieces[lane] = before & 0xffff;
  table.shares[lane] = run.share;
  if (lane == kWarp - 1) {
    table.pieces = (before + own) & 0xffff;
    table.unclaimed = layout.workers;
  }

#pragma unroll
  for (int side = 0; side < 2; ++side) {
    const int first = side * first_rows;
    const std::uint8_t* data = cut.data + run.offset + static_cast<size_t>(run.share.first + first) * cut.row_bytes;
    const unsigned lead = reinterpret_cast<std::uintptr_t>(data) % 16;
    table.halves[lane][side] = {.data = data - lead,
                                .lead = static_cast<std::uint16_t>(lead),
                                .row_parts = static_cast<std::uint16_t>(cut.row_parts()),
                                .unit_bytes = static_cast<unsigned>(cut.unit_bytes),
                                .first_piece = first_piece,
                                .piece_units = cut.piece_units,
                                .units = (side == 0 ? first_rows : run.share.count - first) * cut.row_units,
                                .parts = layout.parts + ((before >> 16) + first * cut.row_parts()) * 4};
  }
  table.shapes[lane] = {cut.reciprocal, static_cast<unsigned>(cut.row_units), static_cast<unsigned>(run.input),
                        Kind::of(cut, run.skipped_rows).bits};
}

/// Lane r moves run r's weights by a multiple of 16 bytes.
__device__ __forceinline__ void move_run(size_t bytes) {
  for (RunTable::Half& half : notes().runs.halves[thread_number() % kWarp]) half.data += bytes;
}

/// A whole warp describes a piece, each lane its own side, and starts to copy it.
__device__ __forceinline__ void request_piece(const Slot& slot, int piece) {
  const RunTable& table = notes().runs;
  const int run = __popc(__ballot_sync(kWholeWarp, table.first_pieces[slot.lane()] <= piece)) - 1;
  if (slot.lane() >= Slot::kCopyingLanes) return;
  const RunTable::Half half = table.halves[run][slot.lane() % 2];
  const int first = (piece - half.first_piece) * half.piece_units;
  const int end = min(first + half.piece_units, half.units);
  if (slot.lane() < 2) slot.side() = {slot.offset() + half.lead, first, end, half.parts, table.shapes[run]};
  slot.start({half.data + static_cast<size_t>(static_cast<unsigned>(first)) * half.unit_bytes,
              end > first ? (half.lead + (end - first) * half.unit_bytes + 15) & ~15U : 0});
}

}  // namespace headway::cuda::decode
