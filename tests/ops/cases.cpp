#include "cases.h"

#include <algorithm>
#include <cmath>

#include "quant/blocks.h"
#include "quant/half.h"
#include "quant/random.h"

namespace headway::op_test {
namespace {

// Far larger than a model's, so that leaving it out shows.
constexpr float kEpsilon = 0.1F;
// Small enough not to hide the errors of what is added to it.
constexpr float kResidualDeviation = 0.25F;

std::vector<float> make_values(Rig& rig, size_t width, Values kind = Values::normal, float deviation = 1) {
  std::vector<float> values = rig.random.normal(rig.rows * width, deviation);
  for (size_t start = 0; start < values.size() && kind != Values::normal; start += quant::kGroup) {
    const auto group = std::span(values).subspan(start, quant::kGroup);
    float& chosen = group[rig.random.between(0, quant::kGroup - 1)];
    if (kind == Values::outliers) {
      if (rig.random.between(0, 7) == 0) chosen = std::copysign(rig.random.uniform(100, 5000), chosen);
    } else if (kind == Values::zeros) {
      if (start / width % 2 == 0 || rig.random.between(0, 1) == 0) std::ranges::fill(group, 0.0F);
    } else {
      const float scale = std::ldexp(1.0F, rig.random.between(-7, -5));
      for (float& value : group) value = scale * static_cast<float>(rig.random.between(-127, 127));
      chosen = std::copysign(127 * scale, chosen);
    }
  }
  return values;
}

/// Gives each group its own size, so that a norm over the wrong values shows.
std::vector<float> vary_groups(Rig& rig, std::vector<float> values, int group) {
  for (size_t start = 0; start < values.size(); start += group) {
    const float factor = rig.random.uniform(0.5F, 2);
    for (float& value : std::span(values).subspan(start, group)) value *= factor;
  }
  return values;
}

ops::Norm make_norm(Rig& rig, int width, int group, bool shared = false) {
  return {rig.memory.place(rig.random.uniform(shared ? group : width, 0.5F, 1.5F)), group, shared, kEpsilon};
}

ops::Norm make_head_norm(Rig& rig, int size) { return make_norm(rig, size, size, true); }

ops::Input make_input(Rig& rig, const InputShape& shape) {
  ops::Input input{.width = shape.width, .gate_is_settled = shape.gate_is_settled};
  std::vector<float> values = make_values(rig, shape.width, shape.values);
  if (shape.norm_group > 0) {
    values = vary_groups(rig, values, shape.norm_group);
    input.norm = make_norm(rig, shape.width, shape.norm_group, shape.norm_shared);
  }
  input.values = rig.input(values);
  if (shape.gate != Gate::none) input.gate = rig.input(make_values(rig, shape.width));
  if (shape.gate == Gate::sigmoid) input.activation = ops::Activation::sigmoid;
  return input;
}

std::vector<std::byte> make_weights(Rig& rig, Format format, size_t count, float rms) {
  std::vector<std::byte> bytes(quant::bytes_for(format, count));
  quant::fill_random(format, bytes, rms, rig.random.bits());
  return bytes;
}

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

ops::Residual make_residual(Rig& rig, int streams, int width, bool weighted) {
  const size_t channels = static_cast<size_t>(streams) * width;
  return {rig.updated("residual", make_values(rig, channels, Values::normal, kResidualDeviation)), streams, width,
          weighted ? rig.input(rig.random.uniform(static_cast<size_t>(rig.rows) * streams, 0.1F, 1.9F)) : nullptr};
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
  }
  return logits;
}

template <class T>
T* make_state(Rig& rig, size_t count) {
  return rig.state(rig.memory.poisoned<T>(count));
}

ops::History make_history(Rig& rig, int reach, int width) {
  return {make_state<float>(rig, static_cast<size_t>(reach + ops::kLogRows) * width), reach, width};
}

const float* make_taps(Rig& rig, size_t channels) {
  return rig.memory.place(rig.random.normal(channels * ops::kConvTaps, 0.5F));
}

ops::Rope make_rope(Rig& rig, const RopeShape& shape) {
  std::vector<float> frequencies(shape.pairs);
  for (int i = 0; i < shape.pairs; ++i) frequencies[i] = static_cast<float>(std::pow(1e4, -1.0 * i / shape.pairs));
  return {rig.memory.place(frequencies), shape.pairs, shape.adjacent};
}

/// `parts` runs of `size` halves, of which the first `filled` repeat `period` random values and the rest are NaN.
ops::Half* make_cache(Rig& rig, size_t parts, size_t size, size_t filled, size_t period) {
  std::vector<ops::Half> cache(parts * size, 0xffff);
  for (size_t part = 0; part < parts; ++part) {
    const std::vector<float> values = rig.random.normal(period);
    for (size_t i = 0; i < filled; ++i) cache[part * size + i] = quant::float_to_half(values[i % period]);
  }
  return rig.state(rig.memory.place(cache));
}

std::vector<std::int32_t> make_block_lists(Rig& rig, int keep) {
  std::vector<std::int32_t> lists;
  for (int row = 0; row < rig.rows; ++row) {
    const int full = (rig.origin + row + 1) / ops::kIndexerBlock;
    int wanted = keep;
    for (int block = 0; block < full; ++block) {
      if (rig.random.between(1, full - block) > wanted) continue;
      lists.push_back(block);
      --wanted;
    }
    lists.insert(lists.end(), wanted, -1);
  }
  return lists;
}

}  // namespace

ops::Embed build(Rig& rig, const EmbedShape& shape) {
  const int taken = rig.rows * shape.per_row;
  const int table_rows = shape.indexed ? 101 : taken;
  const auto table = make_weights(rig, shape.format, static_cast<size_t>(table_rows) * shape.cols, 1);
  std::vector<std::int32_t> indices(taken);
  for (std::int32_t& index : indices) index = rig.random.between(0, table_rows - 1);
  indices.front() = table_rows - 1;
  indices.back() = 0;
  return {.table = {shape.indexed ? rig.memory.place(table) : rig.input(table), shape.format, shape.cols, table_rows},
          .indices = shape.indexed ? rig.input(indices) : nullptr,
          .per_row = shape.per_row,
          .copies = shape.copies,
          .out = rig.output("out", static_cast<size_t>(shape.copies) * shape.per_row * shape.cols)};
}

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
                  .residual = make_residual(rig, shape.streams, width, shape.streams > 1)};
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
  if (shape.in_place) op.input.values = op.residual.values;
  return op;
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

ops::SelectBlocks build(Rig& rig, const SelectShape& shape) {
  constexpr size_t kHead = ops::kIndexerHead;
  const int context = rig.origin + rig.rows;
  const size_t stored = rig.origin / ops::kIndexerBlock * kHead;
  const size_t period = shape.distinct_keys > 0 ? shape.distinct_keys * kHead : stored;
  return {.queries = rig.input(vary_groups(rig, make_values(rig, shape.heads * kHead, shape.queries), kHead)),
          .keys = rig.input(make_values(rig, kHead)),
          .heads = shape.heads,
          .query_norm = make_head_norm(rig, kHead),
          .key_norm = make_head_norm(rig, kHead),
          .rope = make_rope(rig, shape.rope),
          .history = make_history(rig, ops::kIndexerBlock - 1, kHead),
          .block_keys = make_cache(rig, 1, context / ops::kIndexerBlock * kHead, stored, period),
          .context = context,
          .keep = shape.keep,
          .blocks = rig.output<std::int32_t>("blocks", shape.keep)};
}

ops::Attention build(Rig& rig, const AttentionShape& shape) {
  const size_t size = shape.head_size;
  const int context = rig.origin + rig.rows + shape.spare;
  const size_t query_width = shape.heads * size * (shape.gated ? 2 : 1);
  const size_t stored = rig.origin * size;
  return {.queries = rig.input(make_values(rig, query_width, Values::normal, shape.sharpness)),
          .keys = rig.input(make_values(rig, shape.kv_heads * size)),
          .values = rig.input(make_values(rig, shape.kv_heads * size)),
          .heads = shape.heads,
          .kv_heads = shape.kv_heads,
          .head_size = shape.head_size,
          .gated = shape.gated,
          .query_norm = shape.normed ? make_head_norm(rig, shape.head_size) : ops::Norm{},
          .key_norm = shape.normed ? make_head_norm(rig, shape.head_size) : ops::Norm{},
          .rope = make_rope(rig, shape.rope),
          .key_cache = make_cache(rig, shape.kv_heads, context * size, stored, stored),
          .value_cache = make_cache(rig, shape.kv_heads, context * size, stored, stored),
          .context = context,
          .blocks = shape.keep > 0 ? rig.input(make_block_lists(rig, shape.keep)) : nullptr,
          .keep = shape.keep,
          .out = rig.output("out", shape.heads * size)};
}

}  // namespace headway::op_test
