#include "fixture.h"
#include "tolerances.h"

namespace headway::op_test {
namespace {

class RecurrentTest : public OpTest {
 protected:
  template <class Shape>
  static void expect_right(const Shape& shape, int rows, double tolerance) {
    Rig rig(device(), rows);
    const auto op = build(rig, shape);
    expect_close(describe(shape), rig, op, sequences(rows), reference::compute(rig.memory, op, rows), {tolerance});
  }
};

struct DeltaNet : RecurrentTest {
  static void check(const DeltaNetShape& shape, int rows) { expect_right(shape, rows, tolerance::kRecurrence); }
};
HEADWAY_ON_EACH_PATH(DeltaNet);

TEST_P(DeltaNet, HeadCounts) {
  check({.key_heads = 1, .value_heads = 1}, kSequenceRows);
  check({.key_heads = 2, .value_heads = 6}, 200);
  check({.key_heads = 3, .value_heads = 6}, kSequenceRows);
}

TEST_P(DeltaNet, StrongAndWeakDecay) {
  for (const float decay : {1e-4F, 2.0F, 50.0F}) check({.key_heads = 1, .value_heads = 3, .decay = decay}, 300);
}

TEST_P(DeltaNet, InputsSoSmallThatEpsilonMatters) {
  check({.key_heads = 1, .value_heads = 3, .deviation = 2e-4F}, kSequenceRows);
}

TEST_P(DeltaNet, RealShape) { check({.key_heads = 16, .value_heads = 48}, decoding() ? 40 : 70); }

TEST_P(DeltaNet, SameBits) { expect_same_bits(DeltaNetShape{.key_heads = 2, .value_heads = 6}); }

using DeltaNetCommits = OpTest;
HEADWAY_IN_PHASE(Decode, DeltaNetCommits, decode);

TEST_P(DeltaNetCommits, NeverChangeTheBits) {
  constexpr int kPrompt = 21;
  Rig rig(device(), kSequenceRows);
  const Stages stages{build(rig, DeltaNetShape{.key_heads = 1, .value_heads = 3})};
  Schedules schedules;
  for (int lag = 0; lag < ops::kLogRows - 1; ++lag) {
    Schedule& schedule = schedules.emplace_back().prefill(kPrompt);
    for (int row = kPrompt; row < kSequenceRows; ++row) schedule.decode(1, lag);
  }
  for (int seed = 0; seed < 20; ++seed) schedules.push_back(Schedule().prefill(kPrompt).wander_to(kSequenceRows, seed));

  const Outputs on_time = rig.play(stages, schedules[0]);
  expect_each("late commits after a prompt", rig, stages, schedules,
              [&](const Outputs& outputs) { return compare_bits(outputs, on_time); });
}

TEST_P(DeltaNetCommits, NeverChangeALaterPrefill) {
  constexpr int kDecoded = 45;
  Rig rig(device(), kSequenceRows);
  const Stages stages{build(rig, DeltaNetShape{.key_heads = 1, .value_heads = 3})};
  Schedules schedules{Schedule().decode_to(kDecoded, 1)};
  for (int seed = 0; seed < 8; ++seed) schedules.push_back(Schedule().wander_to(kDecoded, seed));
  for (Schedule& schedule : schedules) schedule.prefill(kSequenceRows - kDecoded);

  const Outputs on_time = rig.play(stages, schedules[0]);
  expect_each("late commits before a prompt", rig, stages, schedules,
              [&](const Outputs& outputs) { return compare_bits(outputs, on_time); });
}

struct InjectPle : RecurrentTest {
  static void check(const PleShape& shape, int rows) { expect_right(shape, rows, tolerance::kFloat); }
};
HEADWAY_ON_EACH_PATH(InjectPle);

TEST_P(InjectPle, Shapes) {
  check({.width = 128}, 200);
  check({.streams = 2, .width = 384, .dilation = 2}, kSequenceRows);
  check({.streams = 1, .width = 256, .dilation = 1}, kSequenceRows);
  check({.width = 2560}, 45);
}

TEST_P(InjectPle, ZeroKeys) { check({.width = 128, .keys = Values::zeros}, 45); }

TEST_P(InjectPle, SameBits) { expect_same_bits(PleShape{.width = 640}); }

}  // namespace
}  // namespace headway::op_test
