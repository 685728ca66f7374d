#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "fixture.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

using reference::Score;

/// Whether block `a` must be preferred to block `b`, however the scores are rounded. Equal scores above zero come from
/// equal keys, so they stay equal.
bool outranks(std::span<const Score> scores, size_t a, size_t b) {
  if (scores[a].least > scores[b].most) return true;
  return a < b && (scores[a].least >= scores[b].most || (scores[a].exact == scores[b].exact && scores[a].exact > 0));
}

Verdict judge_list(std::span<const std::uint32_t> list, std::span<const Score> scores, int row) {
  std::vector<bool> listed(scores.size());
  double weakest = std::numeric_limits<double>::infinity();
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i] >= scores.size() || (i > 0 && list[i] <= list[i - 1])) {
      return Fault{fmt::format("blocks[{}][{}] is {}: out of order, or not among the {} full blocks", row, i,
                               static_cast<std::int32_t>(list[i]), scores.size()),
                   row};
    }
    listed[list[i]] = true;
    weakest = std::min(weakest, scores[list[i]].least);
  }
  for (size_t other = 0; other < scores.size(); ++other) {
    if (listed[other] || scores[other].most < weakest) continue;
    for (const std::uint32_t block : list) {
      if (!outranks(scores, other, block)) continue;
      return Fault{fmt::format("row {} lists block {} (score {:.6g}) but not block {} (score {:.6g}) of {}", row, block,
                               scores[block].exact, other, scores[other].exact, scores.size()),
                   row};
    }
  }
  return {};
}

struct SelectBlocks : OpTest {
  static void check(const SelectShape& shape, int rows, int origin = 0) {
    Rig rig(device(), rows, origin);
    const ops::SelectBlocks op = build(rig, shape);
    const reference::Scored want = reference::compute(rig.memory, op, rows, origin);
    expect_each(describe(shape), rig, {op}, sequences(rows), [&](const Outputs& outputs) {
      const auto stored = rig.memory.read(op.block_keys, want.block_keys.values.size());
      Verdict verdict = compare_cache("block_keys", stored, want.block_keys, 1, origin / ops::kIndexerBlock);
      for (int row = 0; row < rows && !verdict; ++row) {
        const size_t keep = op.keep;
        const auto list = std::span(outputs[0].words).subspan(row * keep, std::min(keep, want.scores[row].size()));
        verdict = judge_list(list, want.scores[row], row);
      }
      return verdict;
    });
  }
};
HEADWAY_ON_EACH_PATH(SelectBlocks);

TEST_P(SelectBlocks, Shapes) {
  check({.keep = 8}, 203);
  check({.heads = 8, .keep = 5, .rope = {.pairs = 64, .adjacent = true}}, kSequenceRows);
  check({.heads = 3, .keep = 1, .rope = {.pairs = 16}}, 64);
}

TEST_P(SelectBlocks, FewerBlocksThanKeep) { check({.keep = 512}, kSequenceRows); }

TEST_P(SelectBlocks, Ties) {
  check({.heads = 1, .keep = 70}, 45, 400);  // half of the scores are zero
  check({.keep = 6, .queries = Values::zeros}, kSequenceRows);
  check({.keep = 512, .distinct_keys = 7}, 37, 4400);
}

TEST_P(SelectBlocks, Deep) {
  check({.keep = 512}, 70, 2012);  // the blocks come to outnumber `keep`
  check({.keep = 512}, 70, 6004);
  check({.keep = 16}, 37, 33'000);
}

TEST_P(SelectBlocks, SameBits) {
  expect_same_bits(SelectShape{.keep = 4});
  expect_same_bits(SelectShape{.keep = 512}, 4060);
}

struct Attention : OpTest {
  static void check(const AttentionShape& shape, int rows, int origin = 0) {
    Rig rig(device(), rows, origin);
    const ops::Attention op = build(rig, shape);
    const reference::Attended want = reference::compute(rig.memory, op, rows, origin);
    const auto judge_cache = [&](const char* name, const ops::Half* cache, const Table& table) {
      const auto stored = rig.memory.read(cache, static_cast<size_t>(op.kv_heads) * op.context * op.head_size);
      return compare_cache(name, stored, table, op.kv_heads, origin);
    };
    expect_each(describe(shape), rig, {op}, sequences(rows), [&](const Outputs& outputs) {
      Verdict verdict = judge_cache("key_cache", op.key_cache, want.keys);
      if (!verdict) verdict = judge_cache("value_cache", op.value_cache, want.values);
      return verdict ? verdict : compare(outputs[0], want.out, tolerance::kAttention * shape.sharpness);
    });
  }
};
HEADWAY_ON_EACH_PATH(Attention);

TEST_P(Attention, HeadSizesAndGroups) {
  for (const int size : {64, 128, 256}) {
    for (const int group : {1, 3, 8, 12, 16}) {
      const int kv_heads = group < 8 ? 3 : 1;
      check({.heads = group * kv_heads, .kv_heads = kv_heads, .head_size = size, .gated = group % 3 == 0}, 67);
    }
  }
}

TEST_P(Attention, NormsAndRopes) {
  for (const int size : {64, 128, 256}) {
    for (const bool adjacent : {false, true}) {
      check({.heads = 4, .kv_heads = 2, .head_size = size, .rope = {size / 2, adjacent}, .spare = 100}, 37);
      check({.heads = 4, .kv_heads = 2, .head_size = size, .normed = true, .rope = {size / 8, adjacent}}, 37, 5);
    }
  }
}

TEST_P(Attention, ManyRows) {
  check({.heads = 9, .kv_heads = 3, .head_size = 64, .rope = {.adjacent = true}}, 301);
  check({.heads = 4, .kv_heads = 1, .head_size = 128, .normed = true, .spare = 77}, 150, 187);
}

TEST_P(Attention, ScoresThatOverflowAnExponential) {
  check({.heads = 4, .kv_heads = 1, .head_size = 128, .sharpness = 40}, 37, 700);
}

TEST_P(Attention, Deep) {
  check({.heads = 4, .kv_heads = 2, .head_size = 128, .rope = {.pairs = 64}}, 37, 3062);
  check({.heads = 2, .kv_heads = 1, .head_size = 64, .spare = 5000}, 37, 9001);
  check({.heads = 12, .kv_heads = 1, .head_size = 256, .gated = true, .normed = true}, 37, 1010);
}

TEST_P(Attention, BlockLists) {
  check({.heads = 24, .kv_heads = 2, .head_size = 256, .gated = true, .normed = true, .keep = 5}, kSequenceRows);
  check({.heads = 3, .kv_heads = 3, .head_size = 64, .keep = 1, .spare = 9}, 37);
  check({.heads = 16, .kv_heads = 1, .head_size = 128, .keep = 37}, 70, 301);
  check({.heads = 2, .kv_heads = 1, .head_size = 64, .keep = 512}, 70, 2013);  // the blocks come to outnumber `keep`
  check({.heads = 12, .kv_heads = 1, .head_size = 256, .gated = true, .normed = true, .keep = 512}, 37, 5003);
}

// A long pass takes another way through the blocks than a short one.
TEST_P(Attention, BlockListsOfManyRows) {
  if (decoding()) GTEST_SKIP() << "a step has too few rows";
  check({.heads = 24, .kv_heads = 2, .head_size = 64, .keep = 512}, 401, 7899);
}

TEST_P(Attention, SameBits) {
  expect_same_bits(AttentionShape{.heads = 9, .kv_heads = 3, .head_size = 64});
  expect_same_bits(AttentionShape{.heads = 4, .kv_heads = 1, .head_size = 128, .normed = true}, 2010);
  expect_same_bits(AttentionShape{.heads = 12, .kv_heads = 1, .head_size = 256, .gated = true, .keep = 64}, 220);
}

}  // namespace
}  // namespace headway::op_test
