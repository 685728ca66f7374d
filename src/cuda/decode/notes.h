// What every block of a decode product keeps at the start of its shared memory, since the registers are needed for
// units.
#pragma once

#include <cstdint>

#include "cuda/decode/layout.h"
#include "cuda/decode/share.h"

namespace headway::cuda::decode {

/// What the pieces of a run have in common.
struct alignas(16) RunShape {
  unsigned reciprocal;
  unsigned row_units;
  unsigned input;  // the input's group that a row starts at
  unsigned kind;
};

/// One side of a piece that is in a slot or on its way there. Units are numbered within their half of the run.
struct Side {
  unsigned weights;  // where the first unit lies
  int first;
  int end;
  unsigned parts;  // where the half's first part goes
  RunShape shape;
};

inline constexpr int kMaxRuns = 32;

/// What the block's warps know of its runs.
struct RunTable {
  struct alignas(16) Half {
    const std::uint8_t* data;  // rounded down to a multiple of 16,
    std::uint16_t lead;        // by so much
    std::uint16_t row_parts;
    unsigned unit_bytes;
    int first_piece;
    int piece_units;
    int units;
    unsigned parts;
  };

  Half halves[kMaxRuns][2];
  RunShape shapes[kMaxRuns];
  Share shares[kMaxRuns];
  int first_pieces[kMaxRuns];
  int pieces;
  int unclaimed;  // the first piece that no warp has taken
};

/// The most rows in a tile of the first stage of experts, and of experts that one of its blocks reads.
inline constexpr int kMaxRoutedRows = 4;
inline constexpr int kMaxBlockExperts = 16;

/// The most of the shared expert's activations that one block makes, in all its rows.
inline constexpr int kMaxSharedColumns = 64;

/// For each row of a tile, a byte with 1 + an expert's rank there, or 0 if the row did not choose it.
using Ranks = std::uint32_t;
static_assert(sizeof(Ranks) == kMaxRoutedRows);

/// Some of one expert's hidden values.
struct Stretch {
  Share share;
  Ranks ranks;
  int expert;  // or its rank, if it is noted before that is known
  int host_rows;
};

/// What a block of experts keeps for its epilogue.
struct ExpertNotes {
  Stretch stretches[kMaxBlockExperts];
  float factors[kMaxBlockExperts];  // for each stretch, or in the second stage for each rank
  float shared_values[kMaxSharedColumns];
  float shared_gates[kMaxSharedColumns];
  Share shared;
  int hidden_values;  // in all the stretches
};

struct alignas(128) Notes {
  Side sides[kMaxSlots + ops::kMaxProjections][2];  // for each slot, then for each matrix's rehearsal
  std::uint64_t barriers[kMaxSlots];
  RunTable runs;
  ExpertNotes experts;
  Share terms;  // a mixer's rows of `down` and of `inject`, whose rows count on from those of `down`
  int is_due;   // whether the previous kernel has ended
  float scales[ops::kMaxStepRows];
  float stream_weights[ops::kMaxStepRows * ops::kMaxStreams];
};

}  // namespace headway::cuda::decode
