#include <algorithm>
#include <cmath>

#include "cpu/stages/operands.h"

namespace headway::cpu {
namespace {

float signed_root(float x) { return x == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(x), 1e-6F)), x); }

}  // namespace

void execute(const ops::InjectPle& op, const Context& context) {
  const simd::Kernels& kernels = simd::kernels();
  const int width = op.residual.width;
  const int channels = op.residual.streams * width;
  float* normed = context.take_rows(channels);

  context.pool.for_each(context.batch.rows, [&](int row, Scratch& own) {
    float* residual = row_of(op.residual.values, row, channels);
    const float* key = read_row({op.key, channels, op.key_norm}, row, own.take<float>(channels));
    const float* query = read_row({op.residual.values, channels, op.query_norm}, row, own.take<float>(channels));
    float* gated = row_of(normed, row, channels);
    for (int start = 0; start < channels; start += width) {
      const float match = kernels.dot(key + start, query + start, width) / std::sqrt(static_cast<float>(width));
      kernels.scale(row_of(op.value, row, width), sigmoid(signed_root(match)), width, gated + start);
    }
    kernels.add_scaled(gated, 1, channels, residual);
    normalize(op.conv_norm, gated, channels, gated);
  });

  for_each_part(context, [&](int first_row, const Context& alone) {
    const Window window(op.history.of(alone.batch.part_of(0).sequence), row_of(normed, first_row, channels), alone);
    alone.pool.for_each(alone.batch.rows, [&](int row, Scratch& own) {
      auto* convolved = own.take<float>(channels);
      kernels.convolve(window.taps(alone.position(row), op.dilation, 0), op.conv, channels, convolved);
      kernels.add_scaled(convolved, 1, channels, row_of(op.residual.values, first_row + row, channels));
    });
    window.remember();
  });
}

}  // namespace headway::cpu
