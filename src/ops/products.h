#pragma once

// The ops that multiply by weights.

#include <vector>

#include "ops/operands.h"

namespace headway::ops {

inline constexpr int kMaxProjections = 6;

struct Projection {
  Matrix weights;
  float* out = nullptr;  // [rows][weights.rows]
};

/// out = weights · input, for up to kMaxProjections matrices of any formats.
struct Project {
  Input input;
  std::vector<Projection> projections;
};

/// Adds weights · input to the residual.
struct ProjectAdd {
  Input input;
  Matrix weights;
  Residual residual;
};

/// Blends the n residual streams into a block's input (a hyper-connection). `width` is a multiple of 128 and of the
/// block size of `down` and `inject`.
///   U = norm(residual)                              each stream on its own
///   g = σ(up · silu(down · U / n))
///   out = Σ_s g_s ⊙ U_s / n
///   stream_weights = 2 σ(inject · U / n)            only if `inject` has data
struct Mix {
  const float* residual = nullptr;  // [rows][streams][width]
  int streams = 0;
  int width = 0;
  Norm norm;
  Matrix down;
  Matrix up;
  Matrix inject;
  float* out = nullptr;             // [rows][width]
  float* stream_weights = nullptr;  // [rows][streams]
};

inline constexpr int kMaxExperts = 512;
inline constexpr int kMaxExpertsUsed = 15;

/// How many copiers of a decode step's misses have yet to finish these matrices. They copy down last.
struct ExpertArrival {
  std::int32_t gate_and_up = 0;
  std::int32_t down = 0;
};

/// Routed experts, and optionally the second half of a shared one. The `used` experts with the largest logits (ties go
/// to the lower index) are weighted by a softmax over those logits, and summed in an order that their ranks fix:
///   y = Σ_e w_e · scales[e] · down_e · (activation(gate_e · x) ⊙ (up_e · x))
///       + σ(shared_logit) · shared_down · shared_input
/// `input` may read the residual that y is then added to. The stage just before, which makes the logits from that
/// input, does not write it, and nor does a load of experts in between.
struct Experts {
  Input input;
  const float* logits = nullptr;  // [rows][count]
  int count = 0;
  int used = 0;
  ExpertMatrices gate;
  ExpertMatrices up;
  ExpertMatrices down;
  Matrix shared_down;                   // no data if there is no shared expert
  Input shared_input;                   // has no norm
  const float* shared_logit = nullptr;  // [rows]
  Residual residual;
  Activation activation = Activation::silu;
  const float* scales = nullptr;  // [count]; optional
  bool replaces = false;          // the residual, which is then not the input, counts as zeros whatever it holds

  // From a LoadExperts, if there is one.
  const std::int32_t* places = nullptr;     // [count]: expert e's matrices begin places[e] strides after the first
  const std::int32_t* host_rows = nullptr;  // [count]: in decode, the products of so many rows of gate and up are
  const float* host_sums = nullptr;         // taken from here, [rows][used][2][gate rows]; both are optional
  const ExpertArrival* arrival = nullptr;   // optional: in decode, the op may then overlap the load just before it
};

}  // namespace headway::ops
