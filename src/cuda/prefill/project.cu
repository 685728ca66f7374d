#include <vector>

#include "cuda/prefill/epilogue.cuh"
#include "cuda/prefill/product.cuh"

namespace headway::cuda::prefill {
namespace {

__global__ void add_parts(const Parts parts, const ops::Residual residual) {
  const QuadPlace place = quad_place(residual.width);
  wait_for_inputs();
  if (place.column < residual.width) add_to_residual(residual, place, parts.sum(place.row, place.column));
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Project& op) {
  std::vector<Target> targets;
  for (const auto& [weights, out] : op.projections) {
    targets.push_back({.weights = {weights}, .floats = out, .pitch = weights.rows});
  }
  multiply(launcher, round_rows(launcher, rows, op.input), targets);
}

void launch(Launcher& launcher, int rows, const ops::ProjectAdd& op) {
  const Parts parts = multiply_in_parts(launcher, round_rows(launcher, rows, op.input), {&op.weights, 1});
  queue(launcher, add_parts, quad_grid(rows, op.residual.width), parts, op.residual);
}

}  // namespace headway::cuda::prefill
