// What a decode product is launched with. One kernel runs every kind, since the code of a kernel for each would not
// stay in the instruction cache from layer to layer, and fetching it again takes as long as a small product does.
#pragma once

#include <variant>

#include "cuda/decode/notes.h"

namespace headway::cuda::decode {

struct ProjectStage {
  int count;
  float* outs[ops::kMaxProjections];
};

struct ProjectAddStage {
  ops::Residual residual;
};

/// The mixer has two stages. In the first a block takes one stream's columns of some rows of `down` and `inject`, so
/// that it reads a quarter of the residual and not all of it. The second adds up the streams' terms.
struct MixStage {
  ops::Mix op;
  float* terms;  // [rows][streams][term_width]: down's rows, inject's rows, and last the norm's scale
  int term_width;
};
struct MixDownStage : MixStage {};
struct MixUpStage : MixStage {};

/// Routed experts have two stages. In the first a block makes a stretch of the hidden values for a few rows of the
/// step, so it reads only an expert or two, and unpacks each once for all the rows that chose it. In the second each
/// row has its own blocks, and a block takes the same rows of all its experts.
struct ExpertStage {
  ops::Experts op;
  float* hidden;  // [rows][hidden_width]: the shared expert's activations, then each chosen expert's in rank order
  int hidden_width;
  int routed_start;  // in a row of `hidden`, rounded up to where any unit can start
};
struct GateUpStage : ExpertStage {};
struct DownStage : ExpertStage {};

/// Threads that share one value of the output in an epilogue.
inline constexpr int kColumnLanes = ops::kMaxStreams;

/// Every block ranks the router's logits for itself, which costs less than a kernel of its own.
struct Routing {
  const float* logits = nullptr;  // null if the stage has no experts
  int count = 0;
  int used = 0;
  ops::Batch batch;
};

/// The cuts whose code is fetched before the wait, as bits. Cut i falls to warp `first_warp` + i.
struct Rehearsal {
  unsigned cuts = 0;
  int first_warp = 0;
};

struct Job {
  Layout layouts[2];     // the second for the first `float_blocks`; both have the same tile
  int float_blocks = 0;  // if not 0, these multiply the float matrices and no others
  Routing routing;
  ops::Input input;  // what the stage before makes; without values, the stage loads its input in its own way
  const RoundedGroup* rounded = nullptr;       // the same, if that stage has handed it over
  const std::int32_t* copiers_left = nullptr;  // if there is one, the weights are in place only once this is 0
  bool is_transparent = false;                 // see let_next_start
  Rehearsal rehearsal;
  int slices = 1;  // block b takes slice b mod this of each input row, and the slice's part of the norm
  std::variant<ProjectStage, ProjectAddStage, MixDownStage, MixUpStage, GateUpStage, DownStage> stage;
  Cut cuts[ops::kMaxProjections];
};

/// Lays out the job and queues it, with `blocks` for each tile.
void queue_job(Launcher& launcher, int blocks, Needs needs, Job job);

}  // namespace headway::cuda::decode
