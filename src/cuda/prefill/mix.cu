#include "cuda/prefill/epilogue.cuh"
#include "cuda/prefill/product.cuh"

namespace headway::cuda::prefill {
namespace {

/// `parts` holds down · U, and then inject · U if there is one.
__global__ void activate_parts(const ops::Mix op, const Parts parts, float* hidden) {
  const auto [row, column] = quad_place(parts.pitch);
  wait_for_inputs();
  if (column >= parts.pitch) return;
  const float4 mean = times(parts.sum(row, column), 1.0F / static_cast<float>(op.streams));
  if (column < op.down.rows) {
    quad_at(hidden + static_cast<size_t>(row) * op.down.rows + column) = each_of(mean, [](float x) { return silu(x); });
    return;
  }
  static_assert(ops::kMaxStreams <= kQuad);
  float* const weights = op.stream_weights + row * op.streams;
  each_of_first(op.streams, mean, [&](int s, float x) { weights[s] = 2 * sigmoid(x); });
}

__global__ void blend_streams(const ops::Mix op, const RoundedRows normed, const __half* gates,
                              const float* gate_scales) {
  const auto [row, column] = quad_place(op.width);
  wait_for_inputs();
  if (column >= op.width) return;
  const float gate_scale = gate_scales[row];
  float4 sum{};
#pragma unroll 4
  for (int s = 0; s < op.streams; ++s) {
    const size_t at = static_cast<size_t>(row) * normed.width + s * op.width + column;
    const float4 gate = each_of(load_halves(gates + at), [&](float x) { return sigmoid(x * gate_scale); });
    sum = times_plus(gate, normed.load(row, s * op.width + column), sum);
  }
  quad_at(op.out + static_cast<size_t>(row) * op.width + column) =
      times(sum, normed.scales[row] / static_cast<float>(op.streams));
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Mix& op) {
  const int all_streams = op.streams * op.width;
  const RoundedRows normed = round_rows(launcher, rows, {.values = op.residual, .width = all_streams, .norm = op.norm});
  const ops::Matrix readers[] = {op.down, op.inject};
  const Parts parts = multiply_in_parts(launcher, normed, {readers, op.inject.data != nullptr ? 2U : 1U});

  auto* const activated = launcher.scratch<float>(static_cast<size_t>(rows) * op.down.rows);
  queue(launcher, activate_parts, quad_grid(rows, parts.pitch), op, parts, activated);
  const RoundedRows hidden = round_rows(launcher, rows, {.values = activated, .width = op.down.rows});

  auto* const gates = launcher.scratch<__half>(static_cast<size_t>(rows) * all_streams);
  const Target up{.weights = {op.up}, .halves = gates, .pitch = all_streams};
  multiply(launcher, hidden, {&up, 1});
  queue(launcher, blend_streams, quad_grid(rows, op.width), op, normed, gates, hidden.scales);
}

}  // namespace headway::cuda::prefill
