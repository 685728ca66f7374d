// Several requests at once.

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "engine/floor.h"
#include "engine/memory_plan.h"

namespace headway::engine {
namespace {

using Batching = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(Batching);

TEST_P(Batching, EveryRequestGetsTheTokensThatItGetsAlone) {
  // A card is quick enough for many more.
  const size_t rounds = (backend() == support::Backend::cpu ? 2 : 6) * kPresets.size();
  for (unsigned seed = 0; seed < rounds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::string& preset = kPresets[seed % kPresets.size()];
    Options options = crowded(backend(), std::array{2, 4, 7, 18}[random() % 4]);
    options.ubatch = std::array{3, 24, 32}[random() % 3];
    options.unified_cache = random() % 2 == 0;
    options.decode_overlap = random() % 4 != 0;
    options.boundary_overlap = random() % 2 == 0;
    options.caches_experts_on_cpu = true;
    if (random() % 2 == 0) options.expert_cache_per_layer = 1 + random() % 6;
    if (random() % 3 == 0) options.pinned_expert_bytes = 1;
    Floor floor(preset, options);
    floor.row_patience = {};  // any order must do
    for (int arrivals = 0; arrivals < options.sequences + 5; ++arrivals) {
      floor.arrive(random_request(random), random() % 3 == 0 ? 1 + random() % 12 : SIZE_MAX);
      if (random() % 4 == 0) floor.clients[random() % floor.clients.size()].job.cancelled = true;
      floor.run_until([turns = random() % 3 * 4]() mutable { return turns-- == 0; });
    }
    floor.run_out();
    expect_as_alone(preset, backend(), options.ubatch, floor.clients);
  }
}

TEST_P(Batching, GuidedStepsOverlapAndAGuideThatFailsEndsOnlyItsOwnRequest) {
  for (const std::string& preset : {std::string("tiny"), kWithoutTable}) {
    Floor floor(preset, crowded(backend(), 4));
    for (const int good_masks : {1000, 0, 9}) {
      Request request = plain_request(20, 30, good_masks);
      request.make_guide = HashGuide::maker(5, good_masks);
      floor.arrive(std::move(request), 25);
    }
    floor.arrive(plain_request(5, 30, 1));
    floor.run_out();
    std::vector<size_t> lengths;
    for (const Client& client : floor.clients) lengths.push_back(client.tokens);
    EXPECT_EQ(lengths, (std::vector<size_t>{25, 0, 9, 30}));
    EXPECT_EQ(floor.counts().discarded, 2) << "a step ran ahead of the stop, and one of the failure";
    expect_as_alone(preset, backend(), 32, floor.clients);
  }
}

TEST_P(Batching, SequencesTakeTurnsInStepsThatFitAMicrobatch) {
  Options options = crowded(backend(), 5);
  options.ubatch = 2;
  Floor floor(kWithoutTable, options);
  for (unsigned seed = 0; seed < 5; ++seed) floor.arrive(plain_request(2, 30, seed));
  floor.run_until([&] { return floor.clients.back().tokens == 2; });
  std::vector<size_t> before;
  for (const Client& client : floor.clients) before.push_back(client.tokens);
  floor.run_until([&, end = floor.counts().queued + 10] { return floor.counts().queued == end; });
  for (size_t i = 0; i < before.size(); ++i)
    EXPECT_NEAR(floor.clients[i].tokens - before[i], 4, 1) << "2 in 5 of 10 steps";
  floor.run_out();
  expect_as_alone(kWithoutTable, backend(), options.ubatch, floor.clients);
}

TEST_P(Batching, OnlyBoundaryOverlapChangesAGraphWithoutAWait) {
  for (const bool boundary_overlap : {false, true}) {
    Options options = crowded(backend(), 7);
    options.boundary_overlap = boundary_overlap;
    Floor floor(kWithoutTable, options);
    for (int i = 0; i < 7; ++i) floor.arrive(plain_request(2, 30 - i, i));
    floor.run_out();
    const StepCounts counts = floor.counts();
    EXPECT_GT(counts.graph_updates, 0);
    EXPECT_EQ(counts.graph_updates + counts.graph_reuses, counts.queued);
    EXPECT_EQ(counts.boundary_waits.overlap_off, boundary_overlap ? 0 : counts.graph_updates);
    EXPECT_EQ(counts.boundary_waits.failed_update, 0);
    expect_as_alone(kWithoutTable, backend(), options.ubatch, floor.clients);
  }
}

TEST_P(Batching, TheFirstRequestToSampleOnTheHostWaitsForItsBuffer) {
  Floor floor(kWithoutTable, crowded(backend(), 2));
  const Client& running = floor.arrive(plain_request(5, 40, 1));
  floor.run_until([&] { return running.tokens == 3; });
  Request request = plain_request(5, 4, 2);
  request.host_chain = kTypical;
  floor.arrive(request);
  floor.arrive(request);
  floor.run_out();
  EXPECT_EQ(floor.counts().boundary_waits.growth, 1);
  EXPECT_EQ(floor.counts().host_sampled, 8);
  expect_as_alone(kWithoutTable, backend(), 32, floor.clients);
}

TEST_P(Batching, AFullUnifiedCacheSendsARequestToRamAndBack) {
  // The older request comes to need all three pages: while the younger decodes, or while it is still in prefill.
  for (const int ubatch : {256, 1}) {
    Options options = crowded(backend(), 2);
    options.context = 3 * ops::kPagePositions;
    options.unified_cache = true;
    options.ubatch = ubatch;
    const std::string preset = ubatch == 1 ? "tiny-llama" : "tiny";
    Floor floor(preset, options);
    const Client& older = floor.arrive(plain_request(250, 270, 1));
    floor.run_until([&] { return older.tokens == 1; });
    const Client& younger = floor.arrive(plain_request(255, ubatch == 1 ? 4 : 262, 2));
    floor.run_until([&] { return older.tokens == 270; });
    EXPECT_EQ(younger.tokens == 0, ubatch == 1);
    EXPECT_LT(younger.tokens, 262);
    floor.run_out();
    EXPECT_GE(floor.counts().boundary_waits.shared_storage, 2);
    expect_as_alone(preset, backend(), ubatch, floor.clients);
  }
}

TEST_P(Batching, ARequestThatIsCancelledInRamCanBeRetriedFromThere) {
  Options options = crowded(backend(), 2);
  options.context = 3 * ops::kPagePositions;
  options.unified_cache = true;
  Floor floor("tiny", options);
  const Client& older = floor.arrive(plain_request(250, 260, 1));
  floor.run_until([&] { return older.tokens == 1; });
  Request request = plain_request(255, 40, 2);
  request.reuse_prefix = true;
  request.marks = {224};
  Client& parked = floor.arrive(request);
  floor.run_until([&] { return floor.counts().boundary_waits.shared_storage > 0; });
  ASSERT_EQ(floor.running(), 2);
  parked.job.cancelled = true;
  floor.run_out();
  Client& retried = floor.arrive(request);
  floor.run_out();
  const Answer got = retried.collector.wait();
  EXPECT_EQ(got.outcome.reused_tokens, 224);
  Engine alone(random_model("tiny"), options);
  EXPECT_TRUE(got.bits == ask(alone, request).bits);
}

TEST_P(Batching, AQuantisedCacheGivesTheSameTokensWithEverySpeedUpAndAfterATripToRam) {
  for (const char* preset : {"tiny", "tiny-gemma4"}) {
    Options options = crowded(backend(), 2);
    options.context = 3 * ops::kPagePositions;
    options.unified_cache = true;
    options.cache_formats = {quant::Format::q8_0, quant::Format::q4_0};
    Floor floor(preset, options);
    // Each fits in one page at first, and then needs a second.
    const Client& older = floor.arrive(plain_request(235, 270, 1));
    floor.run_until([&] { return older.tokens == 1; });
    floor.arrive(plain_request(245, 30, 2));
    floor.run_out();
    EXPECT_GE(floor.counts().boundary_waits.shared_storage, 2) << preset;
    expect_as_alone(preset, backend(), options.ubatch, floor.clients, options.cache_formats);
  }
}

TEST_P(Batching, FourLongContextsAndTheLargestMicrobatchChangeNoToken) {
  const int prompt = backend() == support::Backend::cpu ? 100 : kMaxUbatch + 100;
  const auto bits = [&](int sequences, int context) {
    Options options = crowded(backend(), sequences, context);
    options.ubatch = backend() == support::Backend::cpu ? prompt : kMaxUbatch;
    options.cache_formats = {quant::Format::q4_0, quant::Format::q4_0};
    Engine engine(random_model("tiny"), options);
    return ask(engine, plain_request(prompt, 4, 1)).bits;
  };
  const std::vector<std::uint32_t> roomy = bits(4, 262'144);
  EXPECT_FALSE(roomy.empty());
  EXPECT_EQ(roomy, bits(1, prompt + 4));
}

TEST_P(Batching, NeitherALongPromptNorAShortOneStarves) {
  Options options = crowded(backend(), 4);
  options.ubatch = 4;
  Floor floor("tiny-llama", options);
  const Client& longest = floor.arrive(plain_request(40, 1, 0));
  for (unsigned seed = 1; seed < 30; ++seed) floor.arrive(plain_request(4, 1, seed));
  floor.run_until([&] { return longest.tokens == 1; });
  EXPECT_NEAR(std::ranges::count(floor.clients, 1, &Client::tokens), 10, 2);
  floor.run_out();
}

TEST_P(Batching, ADiscardedStepDoesNotChangeHowFarAWindowCanBeCutBack) {
  const std::vector<Token> prompt = random_tokens(270, 1);
  for (const bool overlap : {false, true}) {
    Options options = options_for(backend(), overlap);
    options.context = 1024;
    Engine engine(random_model("tiny-gemma4"), options);
    const int rewind = LoadedModel(random_model("tiny-gemma4"), options).model().rewind;
    for (const int cut : {rewind, rewind + 1}) {
      ask(engine, {prompt, {}, kSeeded, false}, 3);
      const std::vector<Token> kept(prompt.begin(), prompt.end() + 2 - cut);
      const Answer again = ask(engine, {joined(kept, {1023}), 1});
      EXPECT_EQ(again.outcome.reused_tokens, cut == rewind ? kept.size() : 0) << overlap;
    }
  }
}

TEST_P(Batching, ALongPromptYieldsToStreamsAndOutlivesACancel) {
  Options options = crowded(backend(), 2, 800);
  options.ubatch = 600;
  Floor floor(kWithoutTable, options);
  const Client& running = floor.arrive(plain_request(3, 20, 1));
  floor.run_until([&] { return running.tokens == 2; });
  Request request = plain_request(610, 3, 2);
  Client& cancelled = floor.arrive(request);
  floor.run_until([&] { return floor.counts().timed + 1 < running.tokens - 1; });  // a slice came between two steps
  cancelled.job.cancelled = true;
  const size_t before = running.tokens;
  floor.run_until([&] { return floor.running() == 1; });
  EXPECT_LE(running.tokens, before + 1);
  floor.run_out();

  request.reuse_prefix = true;
  floor.arrive(request);
  floor.run_out();
  const Answer retried = floor.clients.back().collector.wait();
  floor.clients.pop_back();
  EXPECT_GE(retried.outcome.reused_tokens, 600);
  expect_as_alone(kWithoutTable, backend(), options.ubatch, floor.clients);
  floor.arrive(plain_request(610, 3, 2));
  floor.run_out();
  EXPECT_EQ(retried.bits, floor.clients.back().collector.wait().bits);
}

TEST_P(Batching, ASideRequestLeavesAConversationItsSequence) {
  for (const char* preset : {"tiny", "tiny-llama"}) {
    Options options = crowded(backend(), 2, 512);
    options.unified_cache = true;
    Engine engine(random_model(preset), options);
    const std::vector<Token> prompt = random_tokens(40, 1);
    const Answer first = ask(engine, {prompt, 4});
    ask(engine, {joined({prompt.begin(), prompt.begin() + 15}, {1, 2, 3}), 2});
    EXPECT_EQ(ask(engine, {joined(joined(prompt, first.tokens), {7, 8}), 2}).outcome.reused_tokens, 43) << preset;
  }
}

}  // namespace
}  // namespace headway::engine
