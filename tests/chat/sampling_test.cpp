#include <gtest/gtest.h>

#include <cmath>

#include "chat/sampler_order.h"
#include "chat/translator.h"
#include "gguf/metadata.h"
#include "support/fails_with.h"
#include "synth/vocabulary.h"

namespace headway::chat {
namespace {

using enum engine::SamplerKind;
using Biases = std::vector<std::pair<Token, float>>;
using Sequences = std::vector<std::vector<Token>>;

// The stand-ins' vocabulary: a byte's token is its value, and the control tokens come last.
constexpr int kSize = 300;
constexpr int kContext = 200;

class SamplingTest : public testing::Test {
 protected:
  SamplingTest() { synth::Vocabulary(kSize).describe(metadata_); }

  engine::Request translated(SamplingChoice choice = {}) {
    const Request request{.input = RawPrompt{"A"}, .sampling = std::move(choice)};
    return Translator(metadata_, defaults_).translate(request, kContext).request;
  }

  Biases biases(SamplingChoice choice) {
    Biases found;
    for (const auto& [token, value] : translated(std::move(choice)).biases) found.emplace_back(token, value);
    return found;
  }

  /// Empty if the device samples.
  SamplerOrder host_order(SamplingChoice choice) {
    return translated(std::move(choice)).host_chain.value_or(engine::HostChain{}).order;
  }

  gguf::Metadata metadata_;
  Defaults defaults_;
};

TEST_F(SamplingTest, ComesFromTheRequestThenTheFlagsThenTheFile) {
  metadata_.set("general.sampling.temp", 1.0F);
  metadata_.set("general.sampling.top_k", 20);
  metadata_.set("general.sampling.top_p", 0.5F);
  metadata_.set("general.sampling.penalty_repeat", 1.25F);
  defaults_ = {.sampling = {.temperature = 0.5, .top_k = 10, .seed = 7, .presence_penalty = 1.5}, .max_tokens = 9};
  const engine::Request request = translated({.temperature = 0.25});
  EXPECT_EQ(request.sampling.temperature, 0.25F);
  EXPECT_EQ(request.sampling.top_k, 10);
  EXPECT_EQ(request.sampling.top_p, 0.5F);
  EXPECT_EQ(request.sampling.min_p, 0.05F);
  EXPECT_EQ(request.sampling.seed, 7);
  EXPECT_EQ(request.sampling.penalties.repeat, 1.25F);
  EXPECT_EQ(request.sampling.penalties.presence, 1.5F);
  EXPECT_EQ(request.sampling.penalties.window, 64);
  EXPECT_EQ(request.max_tokens, 9);

  for (const std::uint64_t seed : {SamplingChoice::kRandomSeed, std::uint64_t{4294967295}}) {
    EXPECT_NE(translated({.seed = seed}).sampling.seed, translated({.seed = seed}).sampling.seed);
    defaults_.sampling.seed = seed;
    EXPECT_NE(translated().sampling.seed, translated().sampling.seed);
  }
}

TEST_F(SamplingTest, NoWindowIsLongerThanTheContext) {
  for (const int last_n : {-1, 1 << 30}) {
    EXPECT_EQ(translated({.repeat_last_n = last_n, .repeat_penalty = 2}).sampling.penalties.window, kContext);
    EXPECT_EQ(translated({.dry_multiplier = 1, .dry_penalty_last_n = last_n}).host_chain->dry.window, kContext);
  }
}

TEST_F(SamplingTest, WarnsOfTheFilesKeysThatItCannotHonour) {
  const auto log = [&] {
    testing::internal::CaptureStderr();
    translated();
    return testing::internal::GetCapturedStderr();
  };
  metadata_.set("general.sampling.mirostat", 0);
  metadata_.set("general.sampling.mirostat_tau", 5.0F);
  metadata_.set("general.sampling.xtc_probability", 0.5F);
  metadata_.set("general.sampling.sequence", "temp;xtc;top-k");
  EXPECT_EQ(log().find("ignoring"), std::string::npos);
  EXPECT_NE(log().find("(temperature, xtc, top_k) run on the host"), std::string::npos);

  metadata_.set("general.sampling.penalty_repeat", 0.0F);
  metadata_.set("general.sampling.mirostat", 2);
  metadata_.set("general.sampling.temp", "warm");
  metadata_.set("general.sampling.sequence", "top_k;novel");
  metadata_.set("general.sampling.novel", 1);
  const std::string warning = log();
  for (const std::string name : {"penalty_repeat", "mirostat", "temp", "sequence", "novel"}) {
    EXPECT_NE(warning.find("ignoring the model file's general.sampling." + name), std::string::npos) << name;
  }
}

TEST_F(SamplingTest, StaysOnTheDeviceUnlessAnActiveSamplerIsRareOrOutOfPlace) {
  EXPECT_EQ(host_order({.top_k = 0, .repeat_penalty = 2, .ignore_eos = true}), SamplerOrder{});
  EXPECT_EQ(host_order({.top_n_sigma = 0, .xtc_probability = 1, .xtc_threshold = 0.6, .dry_base = 0}), SamplerOrder{});
  EXPECT_EQ(host_order({.dry_multiplier = 1, .dry_penalty_last_n = 0}), SamplerOrder{});
  EXPECT_EQ(host_order({.temperature = 1, .samplers = order_from_letters("tkpmea")}), SamplerOrder{});
  EXPECT_EQ(host_order({.typical_p = 0.5, .samplers = order_from_letters("kt")}), SamplerOrder{});

  EXPECT_EQ(host_order({.samplers = order_from_letters("tke")}), (SamplerOrder{temperature, top_k}));
  EXPECT_EQ(host_order({.samplers = order_from_letters("pp")}), (SamplerOrder{top_p, top_p}));
  EXPECT_EQ(
      host_order({.repeat_penalty = 2, .top_n_sigma = 1, .typical_p = 0.5, .xtc_probability = 1, .dry_multiplier = 1}),
      (SamplerOrder{penalties, dry, top_n_sigma, top_k, typical, top_p, min_p, xtc, temperature}));
}

TEST_F(SamplingTest, ASamplerThatTheOrderLeavesOutIsOff) {
  const ops::Sampling values = translated({.temperature = 0, .repeat_penalty = 2, .samplers = SamplerOrder{}}).sampling;
  EXPECT_EQ(std::tuple(values.temperature, values.top_k, values.top_p, values.min_p), std::tuple(1, 0, 1, 0));
  EXPECT_TRUE(values.penalties.are_neutral());
}

TEST_F(SamplingTest, BiasesNameTokensOrTextsAndIgnoringTheEndBansIt) {
  EXPECT_EQ(biases({}), Biases{});
  EXPECT_EQ(biases({.logit_bias = {{{7, 1.5}, {"AB", -1e300}}}, .ignore_eos = true}),
            (Biases{{7, 1.5F}, {'A', -INFINITY}, {'B', -INFINITY}, {kSize - 2, -INFINITY}, {kSize - 4, -INFINITY}}));
  EXPECT_FAILS_WITH(biases({.logit_bias = {{{kSize, 1}}}}), "'logit_bias' names token 300");
  EXPECT_FAILS_WITH(biases({.logit_bias = {{{1, 1e300}}}}), "'logit_bias' may add at most");
  EXPECT_FAILS_WITH(biases({.logit_bias = {{{std::string(1 << 19, 'A'), 1}}}}), "more than 262144 tokens");

  defaults_.sampling = {.logit_bias = {{{7, 1}}}, .ignore_eos = true};
  EXPECT_EQ(biases({.ignore_eos = false}), (Biases{{7, 1}}));
  defaults_.sampling.logit_bias = {{{kSize, 1}}};
  EXPECT_FAILS_WITH(Translator(metadata_, defaults_), "'logit_bias' names token 300");
}

TEST_F(SamplingTest, ABreakerIsFoundInsideATokenAndAcrossSeveral) {
  const auto breakers = [&](std::optional<std::vector<std::string>> texts) {
    return translated({.dry_multiplier = 1, .dry_sequence_breakers = std::move(texts)}).host_chain->dry.breakers;
  };
  EXPECT_EQ(breakers(std::nullopt), (Sequences{{'\n'}, {'"'}, {'*'}, {':'}}));
  EXPECT_EQ(breakers({{"im_e", ""}}), (Sequences{{'i', 'm', '_', 'e'}, {kSize - 2}}));
  EXPECT_EQ(breakers({{"d|>!", "A"}}).back(), (std::vector<Token>{kSize - 1, '!'}));  // after <|pad|>
  EXPECT_FAILS_WITH(breakers({{std::string(65, 'A')}}), "'dry_sequence_breakers'");
}

TEST_F(SamplingTest, RefusesBreakersThatTooManyTokensCouldStart) {
  synth::Vocabulary(60'000).describe(metadata_);
  std::vector<std::string> texts;
  for (size_t i = 0; i < kMaxBreakers; ++i) texts.push_back(fmt::format("b{}", i));
  EXPECT_FAILS_WITH(translated({.dry_multiplier = 1, .dry_sequence_breakers = texts}), "use fewer");
}

}  // namespace
}  // namespace headway::chat
