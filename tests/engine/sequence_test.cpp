#include "engine/sequence.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

#include "engine/options.h"

namespace headway::engine {
namespace {

TEST(Sequence, PlainStepsStoreTheStateOnceInFour) {
  Sequence sequence(0);
  sequence.advance(100, ops::Phase::prefill);
  int commits = 0;
  for (int step = 0; step <= 40; ++step) {
    const ops::Part part = sequence.advance(1, ops::Phase::decode);
    commits += part.acknowledged > part.committed ? 1 : 0;
  }
  EXPECT_EQ(commits, 10);
}

TEST(Sequence, TheLogHoldsAllThatIsNotCommitted) {
  std::mt19937 random(1);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  Sequence sequence(0);
  std::deque<int> in_flight;  // each step's drafts
  int committed = 0;
  for (int step = 0; step < 20'000; ++step) {
    const bool is_prompt = below(4) == 0;
    for (; std::ssize(in_flight) > (is_prompt ? 0 : 1); in_flight.pop_front())
      sequence.settle(in_flight.front(), below(in_flight.front() + 1));
    const int drafts = is_prompt ? 0 : below(2) * below(kMaxDrafts + 1);
    const int rows = is_prompt ? 1 + below(ops::kMaxStepRows) : 1 + drafts;
    const ops::Part part = sequence.advance(rows, ops::Phase::decode, drafts);
    in_flight.push_back(drafts);

    ASSERT_EQ(part.committed, committed);
    ASSERT_LE(part.committed, part.acknowledged);
    ASSERT_LE(part.acknowledged, part.position);
    ASSERT_LE(sequence.length() - part.committed, ops::kLogRows);
    committed = part.acknowledged;
  }
}

}  // namespace
}  // namespace headway::engine
