#include "sequence_cases.h"

#include <fmt/core.h>

#include <algorithm>

namespace headway::op_test {
namespace {

const float* make_taps(Rig& rig, size_t channels) {
  return rig.memory.place(rig.random.normal(channels * ops::kConvTaps, 0.5F));
}

}  // namespace

ops::Embed build(Rig& rig, const EmbedShape& shape) {
  const int taken = rig.rows * shape.per_row;
  const int table_rows = shape.indexed ? 101 : taken;
  const auto table = make_weights(rig, shape.format, static_cast<size_t>(table_rows) * shape.cols, 1);
  std::vector<Token> tokens(static_cast<size_t>(rig.sequences) * rig.rows);
  for (Token& token : tokens) token = rig.random.between(0, table_rows - 1);
  tokens.front() = table_rows - 1;
  tokens[rig.rows - 1] = 0;
  return {.table = {shape.indexed ? rig.memory.place(table) : rig.input(table), shape.format, shape.cols, table_rows},
          .texts = {shape.indexed ? rig.memory.place(tokens) : nullptr, rig.rows},
          .per_row = shape.per_row,
          .copies = shape.copies,
          .out = rig.output("out", static_cast<size_t>(shape.copies) * shape.per_row * shape.cols)};
}

ops::DeltaNet build(Rig& rig, const DeltaNetShape& shape) {
  const size_t heads = shape.value_heads;
  ops::DeltaNet op{.key_heads = shape.key_heads, .value_heads = shape.value_heads};
  std::vector<float> alpha = make_values(rig, heads);
  alpha[alpha.size() / 2] = 100;  // where a naive softplus overflows
  op.qkv = rig.input(make_values(rig, op.channels(), Values::normal, shape.deviation));
  op.alpha = rig.input(alpha);
  op.beta = rig.input(make_values(rig, heads, Values::normal, 2));
  op.conv = make_taps(rig, op.channels());
  op.decay = rig.memory.place(rig.random.uniform(heads, -shape.decay, -shape.decay / 10));
  op.alpha_bias = rig.memory.place(rig.random.normal(heads));
  op.history = make_history(rig, ops::kConvTaps - 1, op.channels());
  op.state = make_state<float>(rig, heads * ops::kDeltaHead * ops::kDeltaHead);
  op.log = make_state<float>(rig, static_cast<size_t>(ops::kLogRows) * op.log_width());
  op.out = rig.output("out", heads * ops::kDeltaHead);
  return op;
}

ops::InjectPle build(Rig& rig, const PleShape& shape) {
  const int channels = shape.streams * shape.width;
  const ops::Input key = make_input(rig, {.width = channels, .norm_group = shape.width, .values = shape.keys});
  return {.key = key.values,
          .value = rig.input(make_values(rig, shape.width)),
          .key_norm = key.norm,
          .query_norm = make_norm(rig, channels, shape.width),
          .conv_norm = make_norm(rig, channels, shape.width),
          .conv = make_taps(rig, channels),
          .dilation = shape.dilation,
          .history = make_history(rig, (ops::kConvTaps - 1) * shape.dilation, channels),
          .residual = make_residual(rig, shape.streams, shape.width, false)};
}

std::string describe(const EmbedShape& shape) {
  return fmt::format("{} cols {}{}, per_row {}, copies {}", quant::name(shape.format), shape.cols,
                     note(shape.indexed, " indexed"), shape.per_row, shape.copies);
}

std::string describe(const DeltaNetShape& shape) {
  return fmt::format("heads {}/{}, decay {}, deviation {}", shape.value_heads, shape.key_heads, shape.decay,
                     shape.deviation);
}

std::string describe(const PleShape& shape) {
  return fmt::format("{}x{}, dilation {}{}", shape.streams, shape.width, shape.dilation, describe(shape.keys));
}

}  // namespace headway::op_test
