#include <algorithm>
#include <array>

#include "cpu/stages/multiply.h"
#include "cpu/stages/operands.h"

namespace headway::cpu {

void execute(const ops::Project& op, const Context& context) { multiply(op.input, op.projections, context); }

void execute(const ops::ProjectAdd& op, const Context& context) {
  const ops::Projection output{op.weights, context.take_rows(op.weights.rows)};
  multiply(op.input, {&output, 1}, context);
  context.pool.for_each(context.batch.rows, [&](int row, Scratch& /*own*/) {
    add_to_residual(op.residual, row, row_of(output.out, row, op.weights.rows));
  });
}

void execute(const ops::Mix& op, const Context& context) {
  const simd::Kernels& kernels = simd::kernels();
  const int rows = context.batch.rows;
  const int width = op.streams * op.width;
  const int rank = op.down.rows;
  const float share = 1 / static_cast<float>(op.streams);
  const bool injects = op.inject.data != nullptr;

  const ops::Input streams{op.residual, width, op.norm};
  float* hidden = context.take_rows(rank);
  const std::array<ops::Projection, 2> narrowed{{{op.down, hidden}, {op.inject, op.stream_weights}}};
  multiply(streams, std::span(narrowed).first(injects ? 2 : 1), context);

  // silu(x) is x · σ(x).
  kernels.scale(hidden, share, rows * rank, hidden);
  const ops::Projection gates{op.up, context.take_rows(width)};
  multiply({hidden, rank, {}, hidden, ops::Activation::sigmoid}, {&gates, 1}, context);

  const ops::Input gated{op.residual, width, op.norm, gates.out, ops::Activation::sigmoid};
  context.pool.for_each(rows, [&](int row, Scratch& own) {
    const float* values = read_row(gated, row, own.take<float>(width));
    float* out = row_of(op.out, row, op.width);
    std::fill_n(out, op.width, 0.0F);
    for (int stream = 0; stream < op.streams; ++stream) {
      kernels.add_scaled(row_of(values, stream, op.width), share, op.width, out);
      if (injects) {
        float& weight = row_of(op.stream_weights, row, op.streams)[stream];
        weight = 2 * sigmoid(weight * share);
      }
    }
  });
}

}  // namespace headway::cpu
