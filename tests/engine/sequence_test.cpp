#include "engine/sequence.h"

#include <gtest/gtest.h>

#include "engine/stand_ins.h"
#include "support/fails_with.h"

namespace headway::engine {
namespace {

using Pipeline = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(Pipeline);

std::vector<float> decode_in_steps(Sequence& sequence, std::span<const Token> tokens, size_t rows) {
  std::vector<float> logits;
  for (size_t first = 0; first < tokens.size(); first += rows) {
    const auto step =
        sequence.evaluate(tokens.subspan(first, std::min(rows, tokens.size() - first)), ops::Phase::decode);
    logits.insert(logits.end(), step.begin(), step.end());
  }
  return logits;
}

TEST_P(Pipeline, LogitsDoNotDependOnTheRowsInAStep) {
  const std::vector<Token> tokens = random_tokens(70, 1);
  for (const std::string& preset : kPresets) {
    const LoadedModel loaded(random_model(preset), options_for(backend()));
    Sequence sequence(loaded, false);
    const std::vector<float> one_by_one = decode_in_steps(sequence, tokens, 1);
    for (const size_t rows : {3, 16}) {
      sequence.keep_prefix({});
      EXPECT_TRUE(decode_in_steps(sequence, tokens, rows) == one_by_one) << preset << ", " << rows << " rows";
    }
  }
}

// Four lengths, so that the discarded row falls on every place in an indexer block.
TEST_P(Pipeline, ADiscardedStepLeavesNoTrace) {
  const std::vector<Token> prompt = random_tokens(32, 2);
  const std::vector<Token> sequel = random_tokens(20, 3);
  for (const std::string& preset : kPresets) {
    const LoadedModel loaded(random_model(preset), options_for(backend()));
    for (const int steps : {0, 9, 10, 11}) {
      const auto logits_after = [&](bool overlap, ops::Phase phase) {
        Sequence sequence(loaded, overlap);
        sequence.append(prompt, kSeeded);
        for (int i = 0; i <= steps; ++i) {
          if (overlap) sequence.step();
          sequence.receive();
          if (!overlap && i < steps) sequence.step();
        }
        EXPECT_EQ(sequence.discard(), overlap);
        sequence.drain();
        EXPECT_EQ(sequence.length(), std::ssize(prompt) + steps);
        return phase == ops::Phase::decode ? decode_in_steps(sequence, sequel, 5) : sequence.evaluate(sequel, phase);
      };
      const ops::Phase phase = steps % 2 == 0 ? ops::Phase::decode : ops::Phase::prefill;
      EXPECT_TRUE(logits_after(true, phase) == logits_after(false, phase)) << preset << ", " << steps << " steps";
    }
  }
}

TEST_P(Pipeline, QueuesNoMoreThanOneStepAhead) {
  const LoadedModel loaded(random_model("tiny"), options_for(backend()));
  for (const bool overlap : {false, true}) {
    Sequence sequence(loaded, overlap);
    sequence.append(random_tokens(4, 4), kGreedy);
    if (overlap) sequence.step();
    EXPECT_FAILS_WITH(sequence.step(), "out of turn");
    EXPECT_EQ(sequence.stages_inputs(), overlap);
  }
}

TEST_P(Pipeline, ReadsEachTokensRowsOnce) {
  const LoadedModel loaded(random_model("tiny"), options_for(backend()));
  Sequence sequence(loaded, true);
  sequence.append(random_tokens(20, 5), kGreedy);
  for (int i = 0; i < 5; ++i) {
    sequence.step();
    sequence.receive();
  }
  sequence.drain();
  EXPECT_EQ(loaded.table()->rows_read(), 25 * 16);
}

TEST_P(Pipeline, AStagerThatCannotReadAbortsTheStep) {
  const std::array<std::byte, 4> one_row{};
  const tables::Table too_short(one_row, one_row.size());
  const tables::NgramHasher hasher({.multipliers = {3, 5}, .head_sizes = {7}, .head_offsets = {1}});
  ops::Mailbox mailbox;
  ops::Flag ready;
  std::array<std::byte, 4> rows{};
  Stager stager(device(), {hasher, too_short});
  stager.submit({.mailbox = &mailbox, .serial = 8, .target = {.ple_rows = rows.data(), .ple_ready = &ready}});
  device().raise(mailbox.flag, 8);
  EXPECT_EQ(device().await(ready, 9, std::chrono::seconds(60)), ops::Wait::aborted);
  EXPECT_TRUE(stager.take_error().has_value());
}

TEST(FailedDevice, IsReportedForWhatItIs) {
  for (const char* preset : {"tiny", "tiny-llama"}) {
    const LoadedModel loaded(random_model(preset), options_for(support::Backend::cpu));
    Sequence sequence(loaded, true);
    sequence.append(random_tokens(4, 6), kGreedy);
    constexpr int kHuge = 1 << 28;  // no address space holds this stage's working memory
    loaded.device().run({{{nullptr, kHuge, ops::Phase::prefill}, ops::ProjectAdd{.weights = {.rows = kHuge}}}});
    const auto decode = [&] {
      for (int i = 0; i < 2; ++i) {
        sequence.step();
        sequence.receive();
      }
    };
    EXPECT_FAILS_WITH(decode(), "memory");
    EXPECT_THROW(sequence.recover(), Error);
  }
}

TEST(Serials, NeverReachZeroOrTheAbortedBit) {
  EXPECT_EQ(next_serial(0), 1);
  EXPECT_EQ(next_serial(ops::kAborted - 2), ops::kAborted - 1);
  EXPECT_EQ(next_serial(ops::kAborted - 1), 1);
}

}  // namespace
}  // namespace headway::engine
