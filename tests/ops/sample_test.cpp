#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <span>

#include "sampler_rig.h"

namespace headway::op_test {
namespace {

constexpr int kLargeVocabulary = 248'320;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Every kept token is about as likely to win, so that one too many or too few soon shows.
constexpr float kHot = 50;

std::vector<Sampling> every_filter() {
  return {{.temperature = 0},
          {.temperature = -1, .top_k = 40},
          {.temperature = 1},
          {.temperature = 0.05F},
          {.temperature = kHot, .top_k = 1},
          {.temperature = kHot, .top_k = 20},
          {.temperature = 0.7F, .top_k = 40},
          {.temperature = kHot, .top_k = 2000},
          {.temperature = kHot, .top_k = 1'000'000},
          {.temperature = kHot, .top_p = 0},
          {.temperature = kHot, .top_p = 0.3F},
          {.temperature = kHot, .top_p = 0.95F},
          {.temperature = kHot, .top_k = 20, .top_p = 0.8F},
          {.temperature = kHot, .top_k = 2000, .top_p = 0.5F},
          {.temperature = kHot, .min_p = 0.05F},
          {.temperature = kHot, .min_p = 1},
          {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F}};
}

/// One setting for each way in which a backend may find the kept tokens.
std::vector<Sampling> some_filters() {
  return {{.temperature = 0},
          {.temperature = 1},
          {.temperature = kHot, .top_k = 20, .top_p = 0.93F},
          {.temperature = kHot, .top_k = 700},
          {.temperature = kHot, .top_p = 0.013F}};
}

struct Sample : OpTest {
  static int rows_for(int vocabulary) {
    if (!decoding()) return 1;
    return vocabulary == kLargeVocabulary ? 2 : ops::kMaxStepRows;
  }

  static std::vector<float> normal_logits(int vocabulary) {
    return Random().normal(static_cast<size_t>(rows_for(vocabulary)) * vocabulary, 3);
  }

  static void check(const std::string& name, const std::vector<float>& logits, int vocabulary,
                    const std::vector<Sampling>& settings) {
    Sampler sampler(device(), GetParam().phase, logits, vocabulary);
    Random seeds;
    for (Sampling sampling : settings) {
      sampling.seed = seeds.bits();
      sampler.expect_right(name, sampling);
    }
  }
};
HEADWAY_ON_EACH_PATH(Sample);

TEST_P(Sample, EveryFilter) {
  for (const int vocabulary : {7, 1001, 5003}) check("normal", normal_logits(vocabulary), vocabulary, every_filter());
}

TEST_P(Sample, LargeVocabulary) {
  std::vector<float> logits = normal_logits(kLargeVocabulary);
  check("normal", logits, kLargeVocabulary, decoding() ? every_filter() : some_filters());
  // The best tokens lie side by side, at the very end.
  for (size_t i = 1; i <= 100; ++i) logits[logits.size() - i] += 30;
  check("clustered", logits, kLargeVocabulary, some_filters());
}

TEST_P(Sample, Ties) {
  for (const int vocabulary : {7, 1001, kLargeVocabulary}) {
    std::vector<float> logits = normal_logits(vocabulary);
    for (float& logit : logits) logit = std::min(std::round(logit / 3), 0.0F);  // both zeros occur
    check("tied", logits, vocabulary, some_filters());
    std::ranges::fill(logits, -2.5F);
    check("all equal", logits, vocabulary, some_filters());
  }
}

TEST_P(Sample, NanCountsAsMinusInfinity) {
  for (const int vocabulary : {7, 1001}) {
    std::vector<float> logits = normal_logits(vocabulary);
    for (size_t i = 0; i < logits.size(); i += 2) logits[i] = std::array{kNan, -kNan, -kInfinity}[i / 2 % 3];
    check("partly NaN", logits, vocabulary, every_filter());
    std::ranges::fill(logits, kNan);
    check("all NaN", logits, vocabulary, {{.temperature = 0}});

    Sampler sampler(device(), GetParam().phase, logits, vocabulary);
    for (const Sampling& sampling : some_filters()) {
      const Token token = sampler.draw(sampling, 100, 0, 1)[0];
      EXPECT_TRUE(token >= 0 && token < vocabulary) << "all NaN, " << describe(sampling) << ": token " << token;
    }
  }
}

double chi_square(const std::vector<int>& counts, const std::vector<double>& logits, double temperature) {
  double total = 0;
  for (const double logit : logits) total += std::exp(logit / temperature);
  double sum = 0;
  for (size_t token = 0; token < logits.size(); ++token) {
    const double expected = std::reduce(counts.begin(), counts.end()) * std::exp(logits[token] / temperature) / total;
    if (expected > 0) sum += std::pow(counts[token] - expected, 2) / expected;
  }
  return sum;
}

std::vector<float> adjusted(std::span<const float> raw, const Ask& ask) {
  const auto [window, repeat, frequency, presence] = ask.sampling.penalties;
  std::vector<float> logits(raw.begin(), raw.end());
  for (const auto& [token, bias] : ask.biases) logits[token] += bias;
  std::map<Token, int> counts;
  for (const Token token : std::span(ask.text).last(std::min<size_t>(window, ask.text.size()))) ++counts[token];
  for (const auto& [token, count] : counts) {
    const double logit = logits[token];
    logits[token] =
        static_cast<float>((logit > 0 ? logit / repeat : logit * repeat) - count * double{frequency} - presence);
  }
  return logits;
}

std::vector<Token> by_rank(std::span<const float> logits, size_t count) {
  std::vector<Token> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  count = std::min(count, tokens.size());
  std::ranges::partial_sort(tokens, tokens.begin() + static_cast<std::ptrdiff_t>(count), {},
                            [&](Token token) { return std::pair(-logits[token], token); });
  tokens.resize(count);
  return tokens;
}

/// Its text and biases are mostly of the likeliest tokens, so that they decide the draw.
Ask random_ask(std::span<const float> logits, Random& random) {
  const std::vector<Token> best = by_rank(logits, 12);
  const auto last = [](const auto& list) { return static_cast<int>(std::size(list)) - 1; };
  const auto one_of = [&](const auto& list) { return std::data(list)[random.between(0, last(list))]; };
  Ask ask{.sampling = one_of(some_filters()), .likeliest = one_of(std::array{-1, -1, 0, 5, ops::kMaxLikeliest})};
  ask.sampling.temperature = std::min(ask.sampling.temperature, 0.5F);
  ask.sampling.seed = random.bits();
  ask.sampling.penalties = {one_of(std::array{0, 1, 7, 64, 100'000}), one_of(std::array{1.0F, 1.3F, 0.8F}),
                            one_of(std::array{0.0F, 0.37F, -0.01F}), one_of(std::array{0.0F, 1.5F})};
  ask.text.resize(one_of(std::array{1, 9, 70, 3000}));
  for (Token& token : ask.text) token = random.between(0, 2) > 0 ? one_of(best) : random.between(0, last(logits));
  std::map<Token, float> biases;
  for (int count = one_of(std::array{0, 1, 600}); count > 0; --count)
    biases[random.between(0, last(logits))] = random.uniform(-9, 9);
  if (random.between(0, 1) == 0) biases[best[0]] = -kInfinity;
  if (random.between(0, 1) == 0) biases[last(logits)] = 4;
  for (const auto& [token, bias] : biases) ask.biases.push_back({token, bias});
  return ask;
}

void expect_report(const ops::Report& report, std::span<const float> logits, Token chosen, int likeliest) {
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});
  EXPECT_NEAR(report.log_total, std::log(total), 1e-4);
  EXPECT_EQ(report.chosen, logits[chosen]);
  std::map<Token, float> want;
  std::map<Token, float> got;
  for (const Token token : by_rank(logits, likeliest)) want[token] = logits[token];
  for (const auto& [token, logit] : std::span(report.likeliest, want.size())) got[token] = logit;
  EXPECT_EQ(got, want);
}

using SampleSequences = Sample;
HEADWAY_IN_PHASE(Decode, SampleSequences, decode);

TEST_P(SampleSequences, EachHasItsOwnBiasesPenaltiesAndReport) {
  for (const int vocabulary : {7, 5003, kLargeVocabulary}) {
    Sampler sampler(device(), ops::Phase::decode, normal_logits(vocabulary), vocabulary);
    const ops::Buffer shared = device().allocate_shared(round_up(vocabulary, 4) * sizeof(float));
    const std::span host_logits(reinterpret_cast<float*>(shared.get()), vocabulary);
    Random random(vocabulary);
    for (int round = 0; round < 8 && !HasFailure(); ++round) {
      std::vector<Ask> asks;
      for (int row = 0; row < sampler.rows; ++row) asks.push_back(random_ask(sampler.logits(row), random));
      asks[round % sampler.rows].host_logits = host_logits.data();
      const std::vector<Token> tokens = sampler.draw_each(asks);
      EXPECT_TRUE(std::ranges::equal(host_logits, sampler.logits(round % sampler.rows)));
      for (int row = 0; row < sampler.rows; ++row) {
        SCOPED_TRACE(fmt::format("{} tokens, round {}, row {}", vocabulary, round, row));
        const Ask& ask = asks[row];
        const reference::Shortlist shortlist(adjusted(sampler.logits(row), ask), ask.sampling);
        EXPECT_EQ(std::ranges::count(shortlist.winners(static_cast<int>(ask.text.size())), tokens[row]), 1);
        if (ask.likeliest >= 0) expect_report(sampler.report(row), sampler.logits(row), tokens[row], ask.likeliest);
      }
    }
  }
}

TEST_P(SampleSequences, FollowTheSoftmaxOfWhatTheChainLeaves) {
  // Token 0 is banned, 1 gains 1, 2 is halved and loses 0.7, 3 doubles and loses 0.5, and top-k drops 6.
  const std::vector<float> row{5, 0, 3, -0.1F, 0.3F, 0, -3};
  const std::vector<double> kept{-kInfinity, 1, 0.8, -0.7, 0.3, 0, -kInfinity};
  Ask ask{.sampling = {.temperature = 0.8F, .top_k = 5, .penalties = {3, 2, 0.2F, 0.3F}},
          .biases = {{0, -kInfinity}, {1, 1}},
          .text = {4, 2, 3, 2}};
  constexpr int kPasses = 100;
  std::vector<float> logits;
  for (int copy = 0; copy < ops::kMaxStepRows; ++copy) logits.insert(logits.end(), row.begin(), row.end());
  std::vector<int> counts(row.size());
  for (int pass = 0; pass < kPasses && !HasFailure(); ++pass) {
    std::vector<Ask> asks;
    for (; asks.size() < ops::kMaxStepRows; ++ask.sampling.seed) asks.push_back(ask);
    for (const Token token : Sampler(device(), ops::Phase::decode, logits, 7).draw_each(asks)) ++counts.at(token);
  }
  EXPECT_EQ(counts[0] + counts[6], 0);
  EXPECT_LT(chi_square(counts, kept, ask.sampling.temperature), 18.47) << "the 99.9% point for four degrees of freedom";
}

TEST_P(Sample, FollowsTheSoftmax) {
  const std::vector<float> row{0.5F, -1, 2, 0, 1, -0.5F, 1.5F};
  constexpr float kTemperature = 1.5F;
  constexpr int kPasses = 200;
  std::vector<float> logits;
  for (int copy = 0; copy < ops::kMaxStepRows; ++copy) logits.insert(logits.end(), row.begin(), row.end());
  Sampler sampler(device(), GetParam().phase, logits, static_cast<int>(row.size()));

  std::vector<int> counts(row.size());
  for (int pass = 0; pass < kPasses; ++pass) {
    const int position = 100 + pass * sampler.rows;
    for (const Token token : sampler.draw({.temperature = kTemperature}, position, 0, sampler.rows)) ++counts.at(token);
    if (HasFailure()) return;
  }
  EXPECT_LT(chi_square(counts, {row.begin(), row.end()}, kTemperature), 22.46)
      << "the 99.9% point for six degrees of freedom";
}

TEST_P(Sample, SameTokensHoweverItIsRun) {
  constexpr int kVocabulary = 5003;
  constexpr int kRows = 5;
  const std::vector<float> logits = Random().normal(size_t{kRows} * kVocabulary, 3);
  Sampler sampler(device(), GetParam().phase, logits, kVocabulary);
  for (const Sampling& sampling : every_filter()) {
    const std::vector<Token> together = sampler.draw(sampling, 100, 0, kRows);
    std::vector<Token> alone;
    for (int row = 0; row < kRows; ++row) alone.push_back(sampler.draw(sampling, 100 + row, row, 1)[0]);
    EXPECT_EQ(alone, together) << describe(sampling);
    EXPECT_EQ(sampler.draw(sampling, 100, 0, kRows, true), together) << describe(sampling) << ", recorded";
    if (on_gpu()) continue;
    for (const auto& processor : other_processors()) {
      EXPECT_EQ(Sampler(*processor, GetParam().phase, logits, kVocabulary).draw(sampling, 100, 0, kRows), together)
          << describe(sampling) << ", on " << processor->name();
    }
  }
}

}  // namespace
}  // namespace headway::op_test
