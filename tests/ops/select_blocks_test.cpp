#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "fixture.h"
#include "reference_pages.h"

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
  static void check(const SelectShape& shape, int rows, int origin = 0) { check(shape, rows, origin, sequences(rows)); }

  static void check(const SelectShape& shape, int rows, int origin, const Schedules& schedules) {
    Rig rig(device(), rows, origin);
    const ops::SelectBlocks op = build(rig, shape);
    const reference::Scored want = reference::compute(rig.memory, op, rows, origin);
    constexpr int kBlock = ops::kIndexerBlock;
    const std::vector<int> added = places(rig.memory, op.pages, origin / kBlock, (origin + rows) / kBlock, kBlock);
    expect_each(describe(shape), rig, {op}, schedules, [&](const Outputs& outputs) {
      const CacheCopy stored(rig.memory, {.codes = reinterpret_cast<std::byte*>(op.block_keys)},
                             op.pages.positions() / kBlock * want.block_keys.width);
      Verdict verdict = compare_cache("block_keys", stored, want.block_keys, 1, added);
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
  check({.keep = 512, .paging = Paging::shuffled}, 70, 6004);
  check({.keep = 16}, 37, 33'000);
}

TEST_P(SelectBlocks, EndOfALongContext) {
  constexpr int kRows = 8;
  check({.keep = 512, .paging = Paging::shuffled}, kRows, kLongContext - kRows, {one_pass(kRows)});
}

TEST_P(SelectBlocks, ShuffledPages) {
  check({.keep = 9, .paging = Paging::shuffled}, kSequenceRows, 476);
  check({.keep = 9, .paging = Paging::shuffled}, 40, 728);  // the last row ends a page
}

TEST_P(SelectBlocks, SameBits) {
  expect_same_bits(SelectShape{.keep = 4});
  expect_same_bits(SelectShape{.keep = 60}, 220);
  expect_same_bits(SelectShape{.keep = 512, .paging = Paging::shuffled}, 4060);
}

}  // namespace
}  // namespace headway::op_test
