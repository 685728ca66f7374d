#include <algorithm>
#include <vector>

#include "fixture.h"
#include "reference_pages.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

using enum Paging;
using Format::bf16, Format::f16, Format::q4_0, Format::q8_0;

/// The two kinds of layer in Gemma 4.
AttentionShape sliding_layer(int window, Paging paging) {
  return {.heads = 4,
          .kv_heads = 2,
          .head_size = 256,
          .normed = true,
          .rope = {.pairs = 128},
          .unscaled = true,
          .norm_values = true,
          .window = window,
          .paging = paging};
}

AttentionShape global_layer(int heads, int kv_heads, Added added) {
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_size = 512,
          .normed = true,
          .rope = {.pairs = 256, .still = 192},
          .unscaled = true,
          .norm_values = true,
          .added = added,
          .paging = shuffled};
}

AttentionShape windowed(int head_size, int window, Paging paging) {
  return {.heads = 6, .kv_heads = 2, .head_size = head_size, .window = window, .paging = paging};
}

AttentionShape stored_as(ops::CacheFormats formats, AttentionShape shape) {
  shape.formats = formats;
  return shape;
}

struct Attention : OpTest {
  static void check(const AttentionShape& shape, int rows, int origin = 0) {
    check(shape, rows, origin, sequences(rows));
  }

  static void check(const AttentionShape& shape, int rows, int origin, const Schedules& schedules) {
    Rig rig(device(), rows, origin);
    const ops::Attention op = build(rig, shape);
    reference::Attended want = reference::compute(rig.memory, op, rows, origin);
    if (op.keys != nullptr && (shape.formats.keys != f16 || shape.formats.values != f16)) {
      // A tie that falls the other way is a large step here, so the output is judged by what was really stored.
      rig.play({op}, schedules.front());
      ops::Attention reader = op;
      reader.keys = reader.values = nullptr;
      want.out = reference::compute(rig.memory, reader, rows, origin).out;
    }
    const int end = origin + rows;
    const std::vector<int> added =
        places(rig.memory, op.pages, std::max(origin, earliest_seen(op.window, end - 1)), end);
    const auto judge_cache = [&](const char* name, const ops::Cache& cache, const Table& table) {
      return compare_cache(name, CacheCopy(rig.memory, op, cache), table, op.kv_heads, added);
    };
    expect_each(describe(shape), rig, {op}, schedules, [&](const Outputs& outputs) {
      Verdict verdict = judge_cache("key_cache", op.key_cache, want.keys);
      if (!verdict) verdict = judge_cache("value_cache", op.value_cache, want.values);
      return verdict ? verdict : compare(outputs[0], want.out, tolerance::kAttention * shape.score_deviation());
    });
  }

  /// The shapes differ only in their pages and contexts.
  static void expect_alike(const std::vector<AttentionShape>& shapes, int origin) {
    const Schedule schedule = decoding() ? Schedule().wander_to(kSequenceRows, 3) : Schedule().prefill(70).prefill(13);
    Outputs first;
    for (const AttentionShape& shape : shapes) {
      Rig rig(device(), kSequenceRows, origin);
      const Stages stages{build(rig, shape)};
      if (first.empty()) first = rig.play(stages, schedule);
      expect_each(describe(shape), rig, stages, {schedule},
                  [&](const Outputs& outputs) { return compare_bits(outputs, first); });
    }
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
  check({.heads = 9, .kv_heads = 3, .head_size = 64, .rope = {.adjacent = true}, .paging = shuffled}, 301);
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

TEST_P(Attention, ShuffledPages) {
  check({.heads = 4, .kv_heads = 2, .head_size = 128, .paging = shuffled}, 37, 1270);
  check({.heads = 4, .kv_heads = 2, .head_size = 256, .paging = shuffled}, 37, 475);  // the last row ends a page
}

TEST_P(Attention, Windows) {
  for (const int window : {1, 2, 19}) check(windowed(64, window, own), kSequenceRows);
  check(windowed(128, 67, shuffled), 150, 250);
  check(windowed(256, 45, own), 67, 30);
  check(windowed(512, 21, shuffled), 50, 230);
  check(windowed(64, 1024, own), 37, 1005);  // the window comes to fill
}

TEST_P(Attention, Rings) {
  check(windowed(128, 173, ring), kSequenceRows, 470);  // no room to spare
  check(windowed(64, 1024, ring), 37, 200'950);
  check(sliding_layer(512, ring), 37, 1517);
}

TEST_P(Attention, RingThatIsGoneRoundSeveralTimes) {
  constexpr int kRows = 700;
  constexpr int kLongestPass = 100;
  const int longest_pass = decoding() ? ops::kLogRows : kLongestPass;
  Schedule schedule;
  if (decoding()) {
    // The furthest wrong guess lands on the position just before the window.
    for (int position = 0; position < kRows - 2 * ops::kLogRows; position += 13) {
      schedule.decode(12).decode(1).guess(ops::kMaxStepRows, 0, ops::kMaxStepRows);
    }
    schedule.wander_to(kRows, 4);
  } else {
    for (int position = 0; position < kRows; position += kLongestPass) schedule.prefill(kLongestPass);
  }
  check({.heads = 3,
         .kv_heads = 1,
         .head_size = 64,
         .window = ops::kPagePositions - longest_pass,
         .paging = ring,
         .longest_pass = longest_pass},
        kRows, 0, {schedule});
}

TEST_P(Attention, HeadsOf512) {
  check(global_layer(8, 1, Added::keys_and_values), 37);
  check(global_layer(16, 2, Added::keys_as_values), 37, 60);
  // Milder scores let the tolerance be tight, and a prefill this deep is split.
  check({.heads = 8, .kv_heads = 2, .head_size = 512}, 37, 11);
  check({.heads = 1, .kv_heads = 1, .head_size = 512, .gated = true}, 37, 1010);
  check({.heads = 16, .kv_heads = 1, .head_size = 512, .keep = 11}, 37, 40);
}

TEST_P(Attention, NormedValues) {
  check({.heads = 4, .kv_heads = 2, .head_size = 64, .normed = true, .norm_values = true}, 37);
  check({.heads = 4,
         .kv_heads = 2,
         .head_size = 128,
         .normed = true,
         .norm_values = true,
         .added = Added::keys_as_values},
        37);
}

TEST_P(Attention, AddingNothing) {
  check({.heads = 4, .kv_heads = 2, .head_size = 64, .added = Added::nothing, .window = 50, .paging = ring}, 37, 240);
  check(global_layer(8, 2, Added::nothing), 37, 20);
}

TEST_P(Attention, ReadsWhatAnEarlierLayerAdded) {
  Rig rig(device(), kSequenceRows, 220);
  const ops::Attention writer = build(rig, windowed(64, 77, ring));
  ops::Attention reader = writer;
  reader.keys = reader.values = nullptr;
  reader.out = rig.output("the reader's out", static_cast<size_t>(reader.heads) * reader.head_size);
  const ops::Attention between = build(rig, windowed(64, 5, own));
  expect_each("a reader", rig, {writer, between, reader}, sequences(rig.rows),
              [](const Outputs& outputs) { return compare_bits({outputs[1]}, {outputs[0]}); });
}

TEST_P(Attention, BlockLists) {
  check({.heads = 24, .kv_heads = 2, .head_size = 256, .gated = true, .normed = true, .keep = 5}, kSequenceRows);
  check({.heads = 3, .kv_heads = 3, .head_size = 64, .keep = 1, .spare = 9}, 37);
  check({.heads = 16, .kv_heads = 1, .head_size = 128, .keep = 37, .paging = shuffled}, 70, 471);
  check({.heads = 2, .kv_heads = 1, .head_size = 64, .keep = 512}, 70, 2013);  // the blocks come to outnumber `keep`
  check({.heads = 12, .kv_heads = 1, .head_size = 256, .gated = true, .normed = true, .keep = 512}, 37, 5003);
}

// A long pass takes another way through the blocks than a short one.
TEST_P(Attention, BlockListsOfManyRows) {
  if (decoding()) GTEST_SKIP() << "a step has too few rows";
  check({.heads = 24, .kv_heads = 2, .head_size = 64, .keep = 512, .paging = shuffled}, 401, 7899);
}

TEST_P(Attention, EndOfALongContext) {
  constexpr int kRows = 3;
  const auto check_end = [](const AttentionShape& shape) {
    check(shape, kRows, kLongContext - kRows, {one_pass(kRows)});
  };
  check_end({.heads = 2, .kv_heads = 1, .head_size = 64, .paging = shuffled});
  check_end({.heads = 2, .kv_heads = 1, .head_size = 64, .keep = 512, .formats = {q8_0, q4_0}});
}

TEST_P(Attention, CacheFormatsOfEachHeadSize) {
  for (const int size : {64, 128, 256, 512}) {
    for (const ops::CacheFormats formats : {ops::CacheFormats{q8_0, q4_0}, {q4_0, bf16}, {bf16, q8_0}}) {
      check({.heads = 4, .kv_heads = 2, .head_size = size, .gated = size != 128, .formats = formats}, 13, 59,
            {one_pass(13)});
    }
  }
}

TEST_P(Attention, CacheFormatsBesideF16) {
  check({.heads = 16, .kv_heads = 1, .head_size = 64, .normed = true, .formats = {f16, q8_0}}, 37);
  check({.heads = 3, .kv_heads = 3, .head_size = 64, .gated = true, .formats = {q8_0, f16}}, 37);
}

TEST_P(Attention, CacheFormatsWithWindowsAndSharedLayers) {
  check(stored_as({q4_0, q8_0}, windowed(64, 173, ring)), 37, 490);
  check(stored_as({q8_0, q8_0}, sliding_layer(45, shuffled)), 13, 250, {one_pass(13)});
  check(stored_as({q4_0, q4_0}, global_layer(16, 1, Added::keys_as_values)), 3, 20, {one_pass(3)});
  check(stored_as({q8_0, q4_0}, global_layer(2, 1, Added::nothing)), 3, 20, {one_pass(3)});
}

// Deep enough for several tiles in a split, and for a prefill to be split.
TEST_P(Attention, CacheFormatsInDepth) {
  check({.heads = 4, .kv_heads = 2, .head_size = 64, .gated = true, .paging = shuffled, .formats = {q4_0, q8_0}}, 5,
        17'001, {one_pass(5)});
}

TEST_P(Attention, CacheFormatsWithBlockLists) {
  check({.heads = 12,
         .kv_heads = 1,
         .head_size = 256,
         .gated = true,
         .normed = true,
         .keep = 37,
         .paging = shuffled,
         .formats = {q8_0, q8_0}},
        7, 471, {one_pass(7)});
  if (decoding()) return;
  // A long pass, whose first rows use masks.
  check({.heads = 24, .kv_heads = 2, .head_size = 64, .gated = true, .keep = 9, .formats = {q4_0, q4_0}}, 401, 7899,
        {one_pass(401)});
}

TEST_P(Attention, CacheFormatsKeepTheSameBits) {
  expect_same_bits(
      AttentionShape{
          .heads = 3, .kv_heads = 1, .head_size = 64, .gated = true, .paging = shuffled, .formats = {q8_0, q4_0}},
      220);
}

TEST_P(Attention, SameBits) {
  expect_same_bits(AttentionShape{.heads = 9, .kv_heads = 3, .head_size = 64});
  expect_same_bits(AttentionShape{.heads = 4, .kv_heads = 1, .head_size = 128, .normed = true, .paging = shuffled},
                   2010);
  expect_same_bits(
      AttentionShape{.heads = 12, .kv_heads = 1, .head_size = 256, .gated = true, .keep = 64, .paging = shuffled}, 220);
}

TEST_P(Attention, SameBitsWithWindowsAndWideHeads) {
  expect_same_bits(windowed(64, 141, ring), 470);
  expect_same_bits(AttentionShape{.heads = 2, .kv_heads = 1, .head_size = 512, .paging = shuffled}, 30);
}

TEST_P(Attention, SameBitsWithAnyPagesAndContext) {
  expect_alike({windowed(64, 173, own), windowed(64, 173, ring), windowed(64, 173, shuffled)}, 731);
  for (const int origin : {0, 1000}) {
    const AttentionShape tight{.heads = 2, .kv_heads = 1, .head_size = 64};
    AttentionShape roomy = tight;
    roomy.paging = shuffled;
    roomy.spare = 200'000;
    expect_alike({tight, roomy}, origin);
  }
}

}  // namespace
}  // namespace headway::op_test
