// Prompts that leave earlier ones: checkpoints, and conversations that are kept in RAM.

#include <gtest/gtest.h>

#include <numeric>

#include "engine/archive.h"
#include "engine/asking.h"
#include "engine/stand_ins.h"

namespace headway::engine {
namespace {

using Reuse = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(Reuse);

Request request_for(std::vector<Token> prompt, std::vector<int> marks = {}) {
  Request request{.prompt = std::move(prompt), .max_tokens = 4, .sampling = kSeeded, .likeliest = 3};
  request.sampling.penalties = {.window = 1000, .frequency = 0.5F};  // which reads the text on the device
  request.marks = std::move(marks);
  return request;
}

Options roomy(support::Backend backend) {
  Options options = options_for(backend, true);
  options.context = 1024;
  return options;
}

// In passes of up to 16 rows, no bit depends on where a pass ends, so any way to a position must give the same ones.
TEST_P(Reuse, ChangesNoBitHoweverConversationsForkAndComeBack) {
  const unsigned rounds = backend() == support::Backend::cpu ? 6 : 12;
  for (unsigned seed = 0; seed < rounds && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t end) { return static_cast<int>(random() % end); };
    const std::string preset = std::array{"tiny", "tiny-gemma4", "tiny-llama"}.at(seed % 3);
    Options options = roomy(backend());
    options.ubatch = 16;
    Engine fresh(random_model(preset), options);
    options.sequences = 1 + below(2);
    options.unified_cache = seed % 2 == 0;
    options.context = options.unified_cache ? 600 : 600 * options.sequences;
    options.checkpoints = std::array{0, 2, 32, 32}.at(below(4));
    options.checkpoint_step = 100;
    options.cache_ram_bytes = size_t{below(3) == 0 ? 12U : 1000U} << 20;
    Engine engine(random_model(preset), options);

    std::vector<std::vector<Token>> texts{random_tokens(270, seed)};
    int reused = 0;
    for (int turn = 0; turn < 7; ++turn) {
      std::vector<Token> prompt = texts[below(texts.size())];
      prompt.resize(std::min<size_t>(below(2) == 0 ? prompt.size() : below(prompt.size()), 400));
      Request request = request_for(joined(prompt, random_tokens(1 + below(60), random())));
      for (int mark = below(80); mark < std::ssize(request.prompt); mark += below(80)) request.marks.push_back(mark);
      const size_t stop_after = 1 + below(5);
      const Answer got = ask(engine, request, stop_after);
      request.reuse_prefix = false;
      EXPECT_TRUE(got.bits == ask(fresh, request, stop_after).bits) << "seed " << seed << ", turn " << turn;
      texts.push_back(joined(request.prompt, got.tokens));
      reused += got.outcome.reused_tokens;
    }
    EXPECT_GT(reused, 0) << seed;
  }
}

TEST_P(Reuse, APromptSentAgainGoesOnFromItsLastMarkWithTheSameBits) {
  const Request request = request_for(random_tokens(300, 1), {50, 60, 280});
  for (const size_t cache_ram : {size_t{0}, size_t{1} << 30}) {
    Options options = roomy(backend());
    options.cache_ram_bytes = cache_ram;
    Engine engine(random_model("tiny"), options);
    const Answer first = ask(engine, request);
    const Answer again = ask(engine, request);
    EXPECT_EQ(again.outcome.reused_tokens, 280);
    EXPECT_TRUE(again.bits == first.bits);

    Request edited = request;
    edited.prompt[270] ^= 1;
    EXPECT_EQ(ask(engine, edited).outcome.reused_tokens, 50) << "the mark at 60 is too close to count";

    ask(engine, request_for(random_tokens(100, 2)));
    const Answer displaced = ask(engine, request);
    EXPECT_EQ(displaced.outcome.reused_tokens, cache_ram == 0 ? 0 : 280);
    EXPECT_TRUE(displaced.bits == first.bits);
  }
}

TEST_P(Reuse, ConversationsWithOneLongSystemPromptAllSurvive) {
  Engine engine(random_model("tiny"), roomy(backend()));
  std::vector<std::vector<Token>> texts;
  for (unsigned seed = 1; seed <= 5; ++seed) {
    const Request request = request_for(joined(random_tokens(200, 0), random_tokens(50, seed)), {200});
    const Answer answer = ask(engine, request);
    EXPECT_EQ(answer.outcome.reused_tokens, seed == 1 ? 0 : 200);
    texts.push_back(joined(request.prompt, answer.tokens));
  }
  for (const std::vector<Token>& text : texts) {
    EXPECT_EQ(ask(engine, request_for(joined(text, {7, 8}))).outcome.reused_tokens, 253);
  }
}

TEST_P(Reuse, ARequestThatForbidsItLeavesNothingInRam) {
  Engine engine(random_model("tiny"), roomy(backend()));
  Request request = request_for(random_tokens(100, 1), {50});
  request.reuse_prefix = false;
  ask(engine, request);
  request.reuse_prefix = true;
  EXPECT_EQ(ask(engine, request).outcome.reused_tokens, 0);
}

Checkpoint checkpoint_at(int position) { return {position, position, std::make_shared<os::HugeMemory>(100)}; }

std::vector<int> positions(std::span<const Checkpoint> checkpoints) {
  std::vector<int> all;
  for (const Checkpoint& each : checkpoints) all.push_back(each.position);
  return all;
}

TEST(Archives, KeepCheckpointsSpreadOverAConversation) {
  Archive archive(SIZE_MAX, 12);
  std::vector<Checkpoint> checkpoints;
  for (int turn = 1; turn <= 200; ++turn) {
    checkpoints.push_back(checkpoint_at(10 * turn));
    archive.trim(std::array{&checkpoints});
  }
  std::vector<int> gaps = positions(checkpoints);
  ASSERT_EQ(gaps.size(), 12);
  EXPECT_EQ(std::vector({gaps[0], gaps[10], gaps[11]}), std::vector({10, 1990, 2000}));
  std::adjacent_difference(gaps.begin(), gaps.end(), gaps.begin());
  EXPECT_LE(std::ranges::max(gaps), 2 * 2000 / 10);
}

TEST(Archives, ThinCheckpointsBeforeTheyGiveUpTheOldestConversation) {
  Archive archive(1000, 32);
  std::vector<Checkpoint> live;
  const std::array lists{&live};
  for (const Token token : {1, 2, 3}) {
    Conversation conversation{std::vector(60, token), {checkpoint_at(0).rings}};
    for (int position = 10; position <= 60; position += 10) conversation.checkpoints.push_back(checkpoint_at(position));
    archive.add(std::move(conversation));
    archive.trim(lists);
    EXPECT_LE(archive.bytes(lists), 1000);
    EXPECT_EQ(archive.find(std::vector(60, 1)).has_value(), token < 3);
    EXPECT_EQ(archive.find(std::vector(70, token)).value().reusable, 60);
  }
}

}  // namespace
}  // namespace headway::engine
