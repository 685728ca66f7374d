#include <algorithm>

#include "cuda/prefill/dispatch.cuh"
#include "cuda/prefill/epilogue.cuh"

namespace headway::cuda::prefill {
namespace {

/// The routed experts' outputs, sorted by expert.
struct Outputs {
  const __half* values;  // [choices][width]
  const float* scales;   // [choices]
};

template <bool Plain>
__global__ void add_experts(const ops::Experts op, const Dispatch dispatch, const Outputs outputs, const Parts shared) {
  const int width = op.residual.width;
  const QuadPlace place = quad_place(width);
  wait_for_inputs();
  if (place.column >= width) return;
  float4 sum{};
#pragma unroll 4
  for (int choice = place.row * op.used; choice < (place.row + 1) * op.used; ++choice) {
    const size_t sorted = dispatch.places[choice];
    float weight = dispatch.routes[choice].weight * outputs.scales[sorted];
    if (!Plain && op.scales != nullptr) weight *= op.scales[dispatch.routes[choice].expert];
    sum = times_plus(load_halves(outputs.values + sorted * width + place.column), weight, sum);
  }
  if (shared.count > 0) sum = times_plus(shared.sum(place.row, place.column), sigmoid(op.shared_logit[place.row]), sum);
  if (!Plain && op.replaces) {
    float* const first =
        op.residual.values + static_cast<size_t>(place.row) * op.residual.streams * width + place.column;
    for (int stream = 0; stream < op.residual.streams; ++stream) quad_at(first + stream * width) = {};
  }
  add_to_residual(op.residual, place, sum);
}

Outputs run_routed(Launcher& launcher, int rows, const ops::Experts& op, Grouping grouping) {
  const int choices = rows * op.used;
  const int inner = op.gate.first.rows;
  const int width = op.residual.width;
  // The outputs are the largest thing in scratch, and take the place of the gate and up values once those are rounded.
  auto* const gate = launcher.scratch<float>(static_cast<size_t>(choices) * std::max(2 * inner, width / 2));
  auto* const up = gate + static_cast<size_t>(choices) * inner;
  auto* const outputs = reinterpret_cast<__half*>(gate);

  const Target gate_and_up[] = {{.weights = op.gate, .floats = gate, .pitch = inner},
                                {.weights = op.up, .floats = up, .pitch = inner}};
  multiply(launcher, round_rows(launcher, rows, op.input), gate_and_up, grouping);

  const RoundedRows hidden =
      round_rows(launcher, choices, {.values = up, .width = inner, .gate = gate, .activation = op.activation});
  const Target down{.weights = op.down, .halves = outputs, .pitch = width};
  grouping.sources = nullptr;
  multiply(launcher, hidden, {&down, 1}, grouping);
  return {outputs, hidden.scales};
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Experts& op) {
  const Dispatch dispatch = dispatch_rows(launcher, rows, op);
  const Outputs outputs = run_routed(launcher, rows, op, dispatch.grouping);
  Parts shared;
  if (op.shared_down.data != nullptr) {
    shared = multiply_in_parts(launcher, round_rows(launcher, rows, op.shared_input), {&op.shared_down, 1});
  }
  queue(launcher, is_plain(op) ? add_experts<true> : add_experts<false>, quad_grid(rows, op.residual.width), op,
        dispatch, outputs, shared);
}

}  // namespace headway::cuda::prefill
