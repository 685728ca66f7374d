#include "product_cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace headway::op_test {
namespace {

/// A matrix whose outputs are `gain` times the size of its inputs.
ops::Matrix make_matrix(Rig& rig, Format format, int rows, int cols, float gain = 1) {
  const float rms = gain / std::sqrt(static_cast<float>(cols));
  return {rig.memory.place(make_weights(rig, format, static_cast<size_t>(rows) * cols, rms)), format, cols, rows};
}

ops::ExpertMatrices make_experts(Rig& rig, Format format, int count, int rows, int cols) {
  ops::Matrix first = make_matrix(rig, format, count * rows, cols);
  first.rows = rows;
  return {first, rows * first.row_bytes()};
}

std::vector<float> make_logits(Rig& rig, int count, Routing routing) {
  std::vector<float> logits = make_values(rig, count);
  for (int i = 0; i < std::ssize(logits); ++i) {
    const int expert = i % count;
    if (routing == Routing::tied)
      logits[i] = i < count ? 1 : std::min(std::round(logits[i]), expert == 3 ? 1.0F : 0.0F);
    // Beyond what a softmax that forgets to subtract the maximum can take.
    if (routing == Routing::skewed) logits[i] = logits[i] / 4 + (expert == 1 || expert == count - 1 ? 102.0F : 100.0F);
    if (routing == Routing::skewed && expert % 4 == 2) logits[i] += 1;
    if (routing == Routing::masked && expert < count - 1) logits[i] = -INFINITY;
  }
  return logits;
}

std::string describe(const MatrixShape& shape) { return fmt::format("{}x{}", quant::name(shape.format), shape.rows); }

std::string describe(const std::optional<Format>& format) { return format ? quant::name(*format) : "none"; }

}  // namespace

ops::Project build(Rig& rig, const ProjectShape& shape) {
  ops::Project op{.input = make_input(rig, shape.input)};
  for (const auto& [format, rows] : shape.matrices) {
    op.projections.push_back(
        {make_matrix(rig, format, rows, shape.input.width), rig.output(quant::name(format), rows)});
  }
  return op;
}

ops::ProjectAdd build(Rig& rig, const ProjectAddShape& shape) {
  return {make_input(rig, shape.input), make_matrix(rig, shape.matrix.format, shape.matrix.rows, shape.input.width),
          make_residual(rig, shape.streams, shape.matrix.rows, shape.weighted)};
}

ops::Mix build(Rig& rig, const MixShape& shape) {
  const int channels = shape.streams * shape.width;
  const auto streams = static_cast<float>(shape.streams);
  const ops::Input input = make_input(rig, {.width = channels, .norm_group = shape.width});
  return {.residual = input.values,
          .streams = shape.streams,
          .width = shape.width,
          .norm = input.norm,
          .down = make_matrix(rig, shape.down, shape.rank, channels, streams),
          .up = make_matrix(rig, shape.up, channels, shape.rank, 2),
          .inject = shape.inject ? make_matrix(rig, *shape.inject, shape.streams, channels, streams) : ops::Matrix{},
          .out = rig.output("out", shape.width),
          .stream_weights = shape.inject ? rig.output("stream_weights", shape.streams) : nullptr};
}

ops::Experts build(Rig& rig, const ExpertsShape& shape) {
  const int width = shape.input.width;
  ops::Experts op{.input = make_input(rig, shape.input),
                  .logits = rig.input(make_logits(rig, shape.count, shape.routing)),
                  .count = shape.count,
                  .used = shape.used,
                  .gate = make_experts(rig, shape.gate, shape.count * (shape.fused ? 2 : 1), shape.hidden, width),
                  .down = make_experts(rig, shape.down, shape.count, width, shape.hidden),
                  .residual = make_residual(rig, shape.streams, width, shape.streams > 1, shape.as_gemma)};
  if (shape.fused) {
    op.up = op.gate;
    op.up.first.data += op.gate.stride;
    op.up.stride = op.gate.stride = 2 * op.gate.stride;
  } else {
    op.up = make_experts(rig, shape.up, shape.count, shape.hidden, width);
  }
  if (shape.shared) {
    op.shared_down = make_matrix(rig, *shape.shared, width, shape.shared_hidden);
    op.shared_input = make_input(rig, {.width = shape.shared_hidden, .gate = Gate::silu});
    op.shared_logit = rig.input(make_values(rig, 1));
  }
  if (shape.as_gemma) {
    op.activation = ops::Activation::gelu;
    op.scales = rig.memory.place(rig.random.uniform(shape.count, 0.5F, 2));
    op.replaces = true;
  }
  if (shape.in_place) op.input.values = op.residual.values;
  return op;
}

std::string describe(const ProjectShape& shape) {
  std::string text = describe(shape.input);
  for (const MatrixShape& matrix : shape.matrices) text += ", " + describe(matrix);
  return text;
}

std::string describe(const ProjectAddShape& shape) {
  return fmt::format("{}, {}, streams {}{}", describe(shape.input), describe(shape.matrix), shape.streams,
                     note(shape.weighted, " weighted"));
}

std::string describe(const MixShape& shape) {
  return fmt::format("{}x{} rank {}, down {} up {} inject {}", shape.streams, shape.width, shape.rank,
                     quant::name(shape.down), quant::name(shape.up), describe(shape.inject));
}

std::string describe(const ExpertsShape& shape) {
  return fmt::format("{} of {}, {}, hidden {}, {}/{}/{} shared {}, streams {}{}{}{}{}", shape.used, shape.count,
                     describe(shape.input), shape.hidden, quant::name(shape.gate), quant::name(shape.up),
                     quant::name(shape.down), describe(shape.shared), shape.streams,
                     std::array{"", " skewed", " tied", " masked"}[static_cast<size_t>(shape.routing)],
                     note(shape.fused, " fused"), note(shape.in_place, " in-place"), note(shape.as_gemma, " as-gemma"));
}

}  // namespace headway::op_test
