#include "attention_cases.h"

#include <fmt/core.h>

#include <cmath>

#include "quant/half.h"

namespace headway::op_test {
namespace {

ops::Norm make_head_norm(Rig& rig, int size) { return make_norm(rig, size, size, true); }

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

std::string describe(const RopeShape& shape) {
  return fmt::format("rope {}{}", shape.pairs, note(shape.adjacent, " adjacent"));
}

}  // namespace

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

std::string describe(const SelectShape& shape) {
  return fmt::format("heads {}, keep {}, {}{}{}", shape.heads, shape.keep, describe(shape.rope),
                     describe(shape.queries), note(shape.distinct_keys > 0, " repeated-keys"));
}

std::string describe(const AttentionShape& shape) {
  return fmt::format("heads {}/{}x{}{}{}, {}, keep {}, sharpness {}", shape.heads, shape.kv_heads, shape.head_size,
                     note(shape.gated, " gated"), note(shape.normed, " normed"), describe(shape.rope), shape.keep,
                     shape.sharpness);
}

}  // namespace headway::op_test
