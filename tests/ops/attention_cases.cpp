#include "attention_cases.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "cpu/stages/cache_heads.h"
#include "reference_pages.h"

namespace headway::op_test {
namespace {

ops::Norm make_head_norm(Rig& rig, int size) { return make_norm(rig, size, size, true); }

ops::Rope make_rope(Rig& rig, const RopeShape& shape) {
  std::vector<float> frequencies(shape.pairs);
  for (int i = 0; i < shape.pairs; ++i) frequencies[i] = static_cast<float>(std::pow(1e4, -1.0 * i / shape.pairs));
  for (int i = shape.pairs - shape.still; i < shape.pairs; ++i) frequencies[i] *= 1e-30F;
  return {rig.memory.place(frequencies), shape.pairs, shape.adjacent};
}

/// It draws nothing from the rig, so that cases which differ only in their pages have the same values.
ops::Pages make_pages(Rig& rig, Paging paging, int positions) {
  const int per_sequence = ceil_div(positions, ops::kPagePositions);
  if (paging != Paging::shuffled) return {nullptr, per_sequence, rig.sequences * per_sequence};

  constexpr std::int32_t kFarAway = 1 << 22;
  const int used = ceil_div(rig.origin + rig.rows, ops::kPagePositions);
  std::vector<std::int32_t> pages(rig.sequences * used + 1);
  std::iota(pages.begin(), pages.end(), 0);
  std::mt19937 chance(used);
  while (std::ranges::is_sorted(pages)) std::ranges::shuffle(pages, chance);
  std::vector<std::int32_t> table;
  for (auto next = pages.begin(); next + 1 != pages.end(); next += used) {
    table.insert(table.end(), next, next + used);
    table.insert(table.end(), per_sequence + 1 - used, kFarAway);
  }
  return {rig.memory.place(table), per_sequence + 1, static_cast<int>(pages.size())};
}

/// Each of `heads` has an entry of `width` values for every `stride` positions.
struct CacheShape {
  int heads = 1;
  int stride = 1;
  size_t width = 0;
  int begin = 0;     // the entries from here
  int end = 0;       // up to here are filled
  int distinct = 0;  // if above 0, they repeat after that many
};

ops::Cache make_cache(Rig& rig, const ops::Pages& device_pages, const CacheShape& shape, Format format = Format::f16) {
  const ops::Pages pages = on_host(rig.memory, device_pages);
  const size_t head_entries = pages.positions() / shape.stride;
  const size_t size = shape.heads * head_entries * shape.width;
  const int distinct = shape.distinct > 0 ? shape.distinct : shape.end - shape.begin;
  ops::Cache cache{format};
  std::vector codes(cache.code_bytes(size), kPoison);
  std::vector<ops::Half> scales(cache.is_quantised() ? size / ops::kCacheGroup : 0, 0xffff);
  cache = {format, codes.data(), scales.data()};
  std::vector<float> stored(shape.width);
  for (int sequence = 0; sequence < rig.sequences; ++sequence) {
    for (int head = 0; head < shape.heads; ++head) {
      const std::vector<float> values = rig.random.normal(distinct * shape.width);
      for (int entry = shape.begin; entry < shape.end; ++entry) {
        const size_t place = head * head_entries + pages.place(sequence, entry * shape.stride) / shape.stride;
        std::copy_n(&values[(entry - shape.begin) % distinct * shape.width], shape.width, stored.begin());
        cpu::store_head(cache, place * shape.width, stored);
      }
    }
  }
  return {format, rig.state(rig.memory.place(codes)), scales.empty() ? nullptr : rig.state(rig.memory.place(scales))};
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

void add_keys_and_values(Rig& rig, const AttentionShape& shape, ops::Attention& op) {
  if (shape.added == Added::nothing) return;
  const size_t width = static_cast<size_t>(shape.kv_heads) * shape.head_size;
  std::vector<float> values = make_values(rig, width);
  if (shape.norm_values) values = vary_groups(rig, std::move(values), shape.head_size);
  op.values = rig.input(values);
  op.keys = shape.added == Added::keys_as_values ? op.values : rig.input(make_values(rig, width));
}

const char* describe(Paging paging) {
  return std::array{"", ", shuffled pages", ", ring"}[static_cast<size_t>(paging)];
}

const char* describe(Added added) {
  return std::array{"", " keys-as-values", " adding-nothing"}[static_cast<size_t>(added)];
}

std::string describe(const RopeShape& shape) {
  return fmt::format("rope {}{}", shape.pairs, note(shape.adjacent, " adjacent"));
}

}  // namespace

ops::SelectBlocks build(Rig& rig, const SelectShape& shape) {
  constexpr size_t kHead = ops::kIndexerHead;
  const int context = rig.origin + rig.rows;
  const ops::Pages pages = make_pages(rig, shape.paging, context);
  const CacheShape cache{.stride = ops::kIndexerBlock,
                         .width = kHead,
                         .end = rig.origin / ops::kIndexerBlock,
                         .distinct = shape.distinct_keys};
  return {.queries = rig.input(vary_groups(rig, make_values(rig, shape.heads * kHead, shape.queries), kHead)),
          .keys = rig.input(make_values(rig, kHead)),
          .heads = shape.heads,
          .query_norm = make_head_norm(rig, kHead),
          .key_norm = make_head_norm(rig, kHead),
          .rope = make_rope(rig, shape.rope),
          .history = make_history(rig, ops::kIndexerBlock - 1, kHead),
          .block_keys = make_cache(rig, pages, cache).words_at(0),
          .pages = pages,
          .context = context,
          .keep = shape.keep,
          .blocks = rig.output<std::int32_t>("blocks", shape.keep)};
}

ops::Attention build(Rig& rig, const AttentionShape& shape) {
  const size_t size = shape.head_size;
  const int context = rig.origin + rig.rows + shape.spare;
  const size_t query_width = shape.heads * size * (shape.gated ? 2 : 1);
  const int ring = shape.window + std::max(shape.longest_pass > 0 ? shape.longest_pass : rig.rows, ops::kLogRows);
  const ops::Pages pages = make_pages(rig, shape.paging, shape.paging == Paging::ring ? ring : context);
  const CacheShape cache{.heads = shape.kv_heads,
                         .width = size,
                         .begin = earliest_seen(shape.window, rig.origin),
                         .end = rig.origin + (shape.added == Added::nothing ? rig.rows : 0)};
  ops::Attention op{.queries = rig.input(make_values(rig, query_width, Values::normal, shape.sharpness)),
                    .heads = shape.heads,
                    .kv_heads = shape.kv_heads,
                    .head_size = shape.head_size,
                    .gated = shape.gated,
                    .query_norm = shape.normed ? make_head_norm(rig, shape.head_size) : ops::Norm{},
                    .key_norm = shape.normed ? make_head_norm(rig, shape.head_size) : ops::Norm{},
                    .rope = make_rope(rig, shape.rope),
                    .norm_values = shape.norm_values,
                    .scale = shape.unscaled ? 1 : 1 / std::sqrt(static_cast<float>(size)),
                    .key_cache = make_cache(rig, pages, cache, shape.formats.keys),
                    .value_cache = make_cache(rig, pages, cache, shape.formats.values),
                    .pages = pages,
                    .context = context,
                    .window = shape.window,
                    .blocks = shape.keep > 0 ? rig.input(make_block_lists(rig, shape.keep)) : nullptr,
                    .keep = shape.keep,
                    .out = rig.output("out", shape.heads * size)};
  add_keys_and_values(rig, shape, op);
  return op;
}

std::string describe(const SelectShape& shape) {
  return fmt::format("heads {}, keep {}, {}{}{}{}", shape.heads, shape.keep, describe(shape.rope),
                     describe(shape.queries), note(shape.distinct_keys > 0, " repeated-keys"), describe(shape.paging));
}

std::string describe(const AttentionShape& shape) {
  return fmt::format("heads {}/{}x{}{}{}{}{}, {}, keep {}, window {}, score deviation {:.3g}, spare {}{}, {} and {}",
                     shape.heads, shape.kv_heads, shape.head_size, note(shape.gated, " gated"),
                     note(shape.normed, " normed"), note(shape.norm_values, " normed-values"), describe(shape.added),
                     describe(shape.rope), shape.keep, shape.window, shape.score_deviation(), shape.spare,
                     describe(shape.paging), quant::name(shape.formats.keys), quant::name(shape.formats.values));
}

}  // namespace headway::op_test
