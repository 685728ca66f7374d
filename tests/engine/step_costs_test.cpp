#include "engine/step_costs.h"

#include <gtest/gtest.h>

#include <random>

namespace headway::engine {
namespace {

using Time = StepCosts::Time;

/// After plain steps of a second, and a hundredth for each miss.
StepCosts after_plain_steps(bool is_cramped, double lendable) {
  StepCosts costs;
  for (const unsigned misses : {0, 100, 0, 100})
    costs.note({.time = Time(1 + 0.01 * misses), .misses = misses, .is_cramped = is_cramped, .lendable = lendable}, 0);
  return costs;
}

TEST(StepCosts, TheHeadsMemoryCostsMissesWhoeverHasIt) {
  const StepCosts cramped = after_plain_steps(true, 0.1);
  EXPECT_NEAR(cramped.expected(1, 0, 1, true).count(), 1.5, 1e-9);
  EXPECT_NEAR(cramped.expected(1, 0, 1, false).count(), 1.55, 1e-9);
  EXPECT_NEAR(cramped.expected(1, 1, 2, false).count(), 1.15 + 2 * 0.55, 1e-9);
  const StepCosts roomy = after_plain_steps(false, 0.1);
  EXPECT_NEAR(roomy.expected(1, 0, 1, true).count(), 1 + 0.5 / 1.1, 1e-9);
  EXPECT_NEAR(roomy.expected(1, 0, 1, false).count(), 1.5, 1e-9);
}

TEST(StepCosts, ACrampedHeadsSlowPassesCountOnlyWhileItIsCramped) {
  StepCosts costs;
  costs.note({.drafts = 2, .time = Time(2), .passes = Time(0.2)}, 0);
  costs.note({.drafts = 1, .time = Time(2.5), .is_cramped = true, .passes = Time(1.1)}, 0);
  EXPECT_DOUBLE_EQ(costs.expected(1, 1, 2, false).count(), 1.5);
  EXPECT_DOUBLE_EQ(costs.expected(1, 1, 2, true).count(), 2.5);
}

TEST(StepCosts, DroppedDraftsHaveNoMissesHoweverSeldomThereAreDrafts) {
  for (const unsigned gap : {1, 3, 100}) {
    StepCosts costs;
    std::mt19937 random(gap);
    for (unsigned step = 0; step < 2000; ++step) {
      const int drafts = step % gap == 0 ? 1 : 0;
      const int dropped = drafts * static_cast<int>(random() % 2);
      const unsigned misses = (1 + drafts - dropped) * (99 + random() % 3);
      costs.note({1, drafts, Time(1 + 0.3 * drafts + 0.01 * misses), misses, dropped, dropped}, step);
    }
    for (const double tokens : {1.0, 1.5, 2.0})
      EXPECT_NEAR(costs.expected(1, 1, tokens).count(), 1.3 + tokens, 0.01) << gap;
  }
}

TEST(StepCosts, RejectionsInARowDoNotCountTwice) {
  StepCosts costs;
  for (unsigned step = 0; step < 2000; ++step) {
    const int drafts = step % 40 < 20 ? 1 : 0;
    const unsigned misses = 99 + step % 3 + 60 * drafts;
    costs.note({1, drafts, Time(1 + 0.3 * drafts + 0.01 * misses), misses, drafts}, step);
  }
  EXPECT_NEAR(costs.expected(1, 1, 1).count(), 1.3 + 1.6, 0.1);
}

TEST(StepCosts, AStepThatWasHeldUpIsForgottenAtTheNext) {
  StepCosts costs;
  for (const double seconds : {300.0, 2.0}) costs.note({.drafts = 1, .time = Time(seconds)}, 0);
  EXPECT_DOUBLE_EQ(costs.expected(1, 1, 2).count(), 2);
}

}  // namespace
}  // namespace headway::engine
