// Drafting changes no token. A random head knows nothing of its model, so it is the temperature that sets acceptance:
// the higher that is, the more the random numbers decide, which the two share.

#include <gtest/gtest.h>

#include <set>
#include <utility>

#include "engine/floor.h"

namespace headway::engine {
namespace {

using Drafts = support::DeviceTest;
HEADWAY_ON_EACH_DEVICE(Drafts);

constexpr ops::Sampling kWarm{.temperature = 3, .seed = 11};
constexpr ops::Sampling kHot{.temperature = 30, .seed = 12};

Options drafting(Options options, const std::string& preset, int drafts) {
  options.drafting = {.is_on = true, .file = random_head(preset), .most = drafts, .adapts = false};
  return options;
}

Request sampled(const ops::Sampling& sampling, size_t prompt, int tokens) {
  Request request = plain_request(prompt, tokens, prompt);
  request.sampling = sampling;
  return request;
}

void expect_same(const Answer& got, const Answer& plain) {
  EXPECT_EQ(got.tokens, plain.tokens) << got.outcome.error;
  EXPECT_TRUE(got.bits == plain.bits);
  EXPECT_EQ(got.outcome.ending, plain.outcome.ending);
}

struct Counts {
  void add(const Outcome& outcome) {
    drafted += outcome.drafted_tokens;
    accepted += outcome.accepted_tokens;
  }
  [[nodiscard]] double share() const { return static_cast<double>(accepted) / drafted; }

  int drafted = 0;
  int accepted = 0;
};

TEST_P(Drafts, TokensAreTheSameAtEveryLengthAndAcceptance) {
  const std::array requests{sampled(kGreedy, 37, 12), sampled(kSeeded, 5, 12), sampled(kWarm, 18, 24),
                            sampled(kHot, 19, 32)};
  for (const std::string& preset : kPresetsWithHeads) {
    Engine plain(random_model(preset), options_for(backend()));
    std::vector<Answer> expected;
    for (const Request& request : requests) expected.push_back(ask(plain, request));

    std::array<Counts, requests.size()> counts;
    for (int drafts = 1; drafts <= kMaxDrafts; ++drafts) {
      for (const bool overlap : {false, true}) {
        if (backend() == support::Backend::cpu && preset != "tiny" && overlap != (drafts % 2 == 0)) continue;
        SCOPED_TRACE(fmt::format("{}, {} drafts, overlap {}", preset, drafts, overlap));
        Engine engine(random_model(preset), drafting(options_for(backend(), overlap), preset, drafts));
        for (size_t i = 0; i < requests.size(); ++i) {
          const std::uint64_t steps = engine.activity().steps.queued;
          const Answer got = ask(engine, requests[i]);
          expect_same(got, expected[i]);
          EXPECT_EQ(engine.activity().steps.queued - steps + got.outcome.accepted_tokens, got.tokens.size() - 1);
          counts[i].add(got.outcome);
        }
      }
    }
    EXPECT_LT(counts[0].share(), 0.05) << preset;
    EXPECT_NEAR(counts[2].share(), 0.45, 0.25) << preset;
    EXPECT_GT(counts[3].share(), 0.7) << preset;
  }
}

/// The positions of the first rejected draft of each step. Without overlap, the count of steps shows where runs end.
std::vector<int> rejections(Engine& engine, const Request& request, int drafts) {
  std::vector<std::uint64_t> steps;
  Collector collector([&](size_t) {
    steps.push_back(engine.activity().steps.queued);
    return true;
  });
  const auto ticket = engine.submit(request, collector);
  collector.wait();
  std::vector<int> positions;
  for (int token = 1; token + drafts < std::ssize(steps); ++token) {
    if (steps[token + 1] == steps[token] || std::ranges::count(steps, steps[token]) > drafts) continue;
    positions.push_back(static_cast<int>(request.prompt.size()) + token);
  }
  return positions;
}

// The prompt is past the indexer's budget, so its blocks matter.
TEST_P(Drafts, RejectionsOnBlockEdgesAndWithinTheConvolutionLeaveNoTrace) {
  constexpr int kDrafts = 5;  // so that a rejected row has another among its taps
  constexpr int kConvolutionReach = 9;
  const Request request = sampled(kWarm, 50, 90);
  Engine plain(random_model("tiny"), options_for(backend()));
  Engine stepwise(random_model("tiny"), drafting(options_for(backend()), "tiny", kDrafts));
  Engine overlapping(random_model("tiny"), drafting(options_for(backend(), true), "tiny", kDrafts));
  const Answer expected = ask(plain, request);
  expect_same(ask(stepwise, request), expected);
  expect_same(ask(overlapping, request), expected);

  const std::vector<int> positions = rejections(stepwise, request, kDrafts);
  std::set<int> places_in_block;
  std::set<int> gaps;
  for (size_t i = 1; i < positions.size(); ++i) {
    places_in_block.insert(positions[i] % ops::kIndexerBlock);
    gaps.insert(positions[i] - positions[i - 1]);
  }
  EXPECT_EQ(places_in_block.size(), ops::kIndexerBlock);
  EXPECT_GE(std::ranges::count_if(gaps, [](int gap) { return gap <= kConvolutionReach; }), 3);
}

// If the head's state were wrong after a rejection, or the cursor were, only acceptance would show it.
TEST_P(Drafts, AcceptanceDoesNotDependOnOverlapOrOnOtherSequences) {
  for (const std::string& preset : kPresetsWithHeads) {
    Request request = sampled(kWarm, 40, 100);
    Engine alone(random_model(preset), drafting(options_for(backend()), preset, 3));
    const Outcome expected = ask(alone, request, 40).outcome;

    Floor floor(preset, drafting(crowded(backend(), 2), preset, 3));
    floor.arrive(sampled(kHot, 7, 190), 100);
    Client& client = floor.arrive(request, 40);
    floor.run_out();
    const Outcome got = client.collector.wait().outcome;
    EXPECT_EQ(got.drafted_tokens, expected.drafted_tokens) << preset;
    EXPECT_EQ(got.accepted_tokens, expected.accepted_tokens) << preset;
  }
}

TEST_P(Drafts, AStopInsideARunLeavesAPrefixThatCanBeContinued) {
  Request first = sampled(kHot, 33, 100);
  Engine plain(random_model("tiny"), options_for(backend()));
  for (const bool overlap : {false, true}) {
    Engine engine(random_model("tiny"), drafting(options_for(backend(), overlap), "tiny", kMaxDrafts));
    int inside_runs = 0;
    for (const int tokens : {2, 7, 12, 13, 22}) {
      const auto next_turn = [&](Engine& which) {
        const std::uint64_t steps = which.activity().steps.queued;
        const Answer begun = ask(which, first, tokens);
        const auto landed = which.activity().steps.queued - steps - begun.outcome.discarded_steps;
        inside_runs += std::cmp_equal(landed + begun.outcome.accepted_tokens, tokens) ? 1 : 0;
        const auto sequel = random_tokens(tokens % 2 == 0 ? 15 : 20, 3);  // for either family of kernels
        Answer answer = ask(which, {joined(joined(first.prompt, begun.tokens), sequel), 6, kHot, true, {}, 9});
        EXPECT_EQ(answer.outcome.reused_tokens, first.prompt.size() + tokens - 1);
        return answer;
      };
      expect_same(next_turn(engine), next_turn(plain));
    }
    EXPECT_GE(inside_runs, 3) << "stops at an accepted draft";
  }
}

TEST_P(Drafts, EndAtTheLimitOrAtTheEndOfTheContext) {
  Options options = options_for(backend(), true);
  options.context = 40;
  Engine plain(random_model("tiny"), options);
  Engine engine(random_model("tiny"), drafting(options, "tiny", kMaxDrafts));
  for (const int prompt : {20, 31, 37, 38, 39}) {
    for (const int limit : {1, 2, 3, 10, 100}) {
      const Request request = sampled(kHot, prompt, limit);
      expect_same(ask(engine, request), ask(plain, request));
    }
  }
  EXPECT_GT(engine.activity().requests.accepted_tokens, 30);
}

TEST_P(Drafts, UnlikelyOnesAreDroppedAndDoNotCount) {
  const Request request = sampled({.temperature = 2, .seed = 5}, 10, 60);
  Engine plain(random_model("tiny"), options_for(backend()));
  const Answer expected = ask(plain, request);
  const auto outcome_with = [&](float least_probability, int least) {
    Options options = drafting(options_for(backend(), true), "tiny", 4);
    options.drafting.least_probability = least_probability;
    options.drafting.least = least;
    Engine engine(random_model("tiny"), options);
    const Answer got = ask(engine, request);
    expect_same(got, expected);
    EXPECT_LE(got.outcome.accepted_tokens, got.outcome.drafted_tokens);
    return got.outcome;
  };
  const Outcome all = outcome_with(0, 0);
  const Outcome some = outcome_with(0.0005F, 0);
  EXPECT_GT(some.accepted_tokens, 0);
  EXPECT_LT(some.drafted_tokens, all.drafted_tokens * 3 / 4);
  const Outcome only_whole = outcome_with(0.0005F, 4);
  EXPECT_LT(only_whole.drafted_tokens, some.drafted_tokens);
  EXPECT_EQ(only_whole.drafted_tokens % 4, 0);
  EXPECT_EQ(outcome_with(1, 0).drafted_tokens, 0);
}

/// Forbids a quarter of the tokens, which depend on all so far, and cannot give more than `good_masks` masks. Nor can
/// it go on from a token of the `fatal` ones.
class LooseGuide final : public Guide {
 public:
  LooseGuide(int good_masks, std::set<Token> fatal) : good_masks_(good_masks), fatal_(std::move(fatal)) {}

  void fill(TokenMask mask) override {
    if (std::ssize(states_) > good_masks_) fail("the guide is lost");
    std::ranges::fill(mask, ~(0x11111111U << states_.back() % 4));
  }
  void accept(Token token) override {
    EXPECT_NE(token % 4, states_.back() % 4);
    if (fatal_.contains(token)) fail("the guide is lost");
    states_.push_back((states_.back() * 31 + token) / 3);
  }
  void take_back(int tokens) override { states_.resize(states_.size() - tokens); }

 private:
  int good_masks_;
  std::set<Token> fatal_;
  std::vector<unsigned> states_{1};
};

TEST_P(Drafts, AGuideFailsOnlyOnTokensThatAreGenerated) {
  for (const std::string preset : {"tiny", "tiny-qwen35"}) {
    Engine plain(random_model(preset), options_for(backend()));
    Engine engine(random_model(preset), drafting(options_for(backend(), true), preset, 4));
    Request request = sampled({.temperature = 6, .seed = 3}, 9, 40);
    const auto guided = [&](int good_masks, const std::set<Token>& fatal) {
      request.make_guide = [=] { return std::make_unique<LooseGuide>(good_masks, fatal); };
      Answer got = ask(engine, request);
      expect_same(got, ask(plain, request));
      return got;
    };
    const Answer whole = guided(1000, {});
    EXPECT_GT(whole.outcome.accepted_tokens, 10);
    for (const int good_masks : {1, 6, 7, 8}) EXPECT_EQ(guided(good_masks, {}).tokens.size(), good_masks);

    std::set<Token> others;
    for (Token token = 0; token < engine.vocabulary(); ++token) {
      if (std::ranges::count(whole.tokens, token) == 0) others.insert(token);
    }
    EXPECT_EQ(guided(1000, others).tokens, whole.tokens);
  }
}

TEST_P(Drafts, EveryRequestOfACrowdGetsTheTokensThatItGetsAlone) {
  // A card is quick enough for many more.
  const size_t rounds = (backend() == support::Backend::cpu ? 3 : 12) * kPresetsWithHeads.size();
  int accepted = 0;
  for (unsigned seed = 0; seed < rounds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::string& preset = kPresetsWithHeads[seed % kPresetsWithHeads.size()];
    Options options = drafting(crowded(backend(), std::array{2, 3, 5, 9}[random() % 4]), preset, 1 + random() % 9);
    options.drafting.adapts = random() % 3 == 0;
    options.drafting.least = random() % 3;
    options.drafting.least_probability = random() % 3 == 0 ? 1e-4F : 0;
    options.ubatch = std::array{5, 24, 32}[random() % 3];
    options.unified_cache = random() % 2 == 0;
    options.decode_overlap = random() % 4 != 0;
    options.boundary_overlap = random() % 2 == 0;
    options.caches_experts_on_cpu = true;
    if (random() % 3 != 0) options.expert_cache_per_layer = 1 + random() % 6;
    if (random() % 3 == 0) options.pinned_expert_bytes = 1;
    Floor floor(preset, options);
    for (int arrivals = 0; arrivals < options.sequences + 4; ++arrivals) {
      Request request = random_request(random);
      if (random() % 3 != 0)
        request.sampling = {.temperature = 8, .seed = seed, .penalties = request.sampling.penalties};
      floor.arrive(std::move(request), random() % 3 == 0 ? 1 + random() % 12 : SIZE_MAX);
      if (random() % 4 == 0) floor.clients[random() % floor.clients.size()].job.cancelled = true;
      floor.run_until([turns = random() % 3 * 4]() mutable { return turns-- == 0; });
    }
    floor.run_out();
    accepted += static_cast<int>(floor.totals().accepted_tokens);
    expect_as_alone(preset, backend(), options.ubatch, floor.clients);
  }
  EXPECT_GT(accepted, 50);
}

TEST_P(Drafts, TheHeadsSlotsGoToTheModelAndComeBack) {
  synth::Options deep = random_stand_in("tiny");
  deep.folder += "-deep-" + name(backend());
  deep.layers = 16;  // so that some share a pool, which has a use for more slots
  deep.acceptance = 0;
  const gguf::ModelFile file(synth::write_model(deep));
  const Request drafted = sampled(kHot, 9, 80);
  Request undrafted = sampled(kSeeded, 10, 70);
  undrafted.host_chain = kTypical;
  Engine plain(file, options_for(backend()));
  const Answer with_drafts = ask(plain, drafted);
  const Answer without = ask(plain, undrafted);

  for (const bool overlap : {false, true}) {
    Options options = options_for(backend(), overlap);
    options.drafting = {.is_on = true, .file = synth::head_path(deep), .most = 2, .adapts = false};
    options.caches_experts_on_cpu = true;
    options.expert_cache_per_layer = 12;
    Engine engine(file, options);
    const auto waits = [&] { return engine.activity().steps.boundary_waits.shared_storage; };
    expect_same(ask(engine, drafted), with_drafts);
    EXPECT_EQ(waits(), 0);
    expect_same(ask(engine, undrafted), without);
    EXPECT_EQ(waits(), 1);
    expect_same(ask(engine, drafted), with_drafts);
    EXPECT_EQ(waits(), 2);
  }
}

TEST_P(Drafts, TakePagesOfAUnifiedCacheUntilARequestMustWaitInRam) {
  Options options = drafting(crowded(backend(), 2), "tiny", 6);
  options.unified_cache = true;
  options.context = 3 * ops::kPagePositions;
  Floor floor("tiny", options);
  floor.arrive(sampled(kHot, 20, 300));
  floor.arrive(sampled(kHot, 30, 300));
  floor.run_out();
  EXPECT_GT(floor.counts().boundary_waits.shared_storage, 0);
  EXPECT_GT(floor.totals().accepted_tokens, 100);
  expect_as_alone("tiny", backend(), options.ubatch, floor.clients);
}

}  // namespace
}  // namespace headway::engine
