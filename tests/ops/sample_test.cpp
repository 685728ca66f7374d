#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "fixture.h"

namespace headway::op_test {
namespace {

using ops::Sampling;

constexpr int kLargeVocabulary = 248'320;
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Every kept token is about as likely to win, so that one too many or too few soon shows.
constexpr float kHot = 50;

std::string describe(const Sampling& sampling) {
  return fmt::format("temperature {}, top_k {}, top_p {}, min_p {}, {} banned", sampling.temperature, sampling.top_k,
                     sampling.top_p, sampling.min_p, sampling.banned_count);
}

/// Rows of logits on a device.
class Sampler {
 public:
  Sampler(ops::Device& device, ops::Phase phase, const std::vector<float>& logits, int vocabulary)
      : rows(static_cast<int>(logits.size()) / vocabulary),
        device_(device),
        phase_(phase),
        memory_(device),
        mailbox_(device.allocate_shared(sizeof(ops::Mailbox))),
        step_(memory_.poisoned<ops::Step>(1)),
        op_{memory_.place(logits), vocabulary, memory_.poisoned<Token>(rows),
            reinterpret_cast<ops::Mailbox*>(mailbox_.get())} {}

  /// The tokens of `count` rows from `first` on, the first of which will be at `position`.
  std::vector<Token> draw(const Sampling& sampling, int position, int first, int count, bool recorded = false) {
    // In prefill the step has more rows than are sampled.
    const int unsampled = phase_ == ops::Phase::prefill ? 40 : 0;
    memory_.write(
        step_,
        {.serial = ++serial_, .position = position - 1 - unsampled, .rows = unsampled + count, .sampling = sampling});
    memory_.restore(op_.tokens);
    ops::Sample op = op_;
    op.logits += static_cast<size_t>(first) * op.vocabulary;
    const ops::Program program{{{step_, count, phase_}, op}};
    device_.reserve(program);
    const auto graph = recorded ? device_.record(program) : nullptr;
    recorded ? graph->launch() : device_.run(program);
    device_.synchronize();

    const std::vector<Token> tokens = memory_.read(op.tokens, count);
    EXPECT_EQ(op.mailbox->flag.value, serial_);
    EXPECT_EQ(std::vector(op.mailbox->tokens, op.mailbox->tokens + count), tokens);
    memory_.check_guards();
    return tokens;
  }

  /// Reports the first draw that the reference does not allow.
  void expect_right(const std::string& name, const Sampling& sampling) {
    std::vector<reference::Shortlist> shortlists;
    for (size_t row = 0; row < static_cast<size_t>(rows); ++row) shortlists.emplace_back(logits(row), sampling);
    const bool is_costly = shortlists[0].size() > 2000;
    const int passes = sampling.temperature <= 0 || is_costly ? 1 : 6;
    for (int position = 100; position < 100 + passes * rows; position += rows) {
      const std::vector<Token> tokens = draw(sampling, position, 0, rows);
      for (int row = 0; row < rows; ++row) {
        const std::vector<Token> winners = shortlists[row].winners(position + row);
        if (std::ranges::count(winners, tokens[row]) > 0) continue;
        ADD_FAILURE() << fmt::format("{} of {}, {}: row {} for position {} is {}, not {} (of {} kept)", name,
                                     op_.vocabulary, describe(sampling), row, position + row,
                                     token_name(row, tokens[row]), token_name(row, winners[0]), shortlists[row].size());
        return;
      }
    }
  }

  const int rows;

 private:
  [[nodiscard]] std::span<const float> logits(size_t row) const {
    return {memory_.initial(op_.logits) + row * op_.vocabulary, static_cast<size_t>(op_.vocabulary)};
  }

  [[nodiscard]] std::string token_name(int row, Token token) const {
    if (token < 0 || token >= op_.vocabulary) return fmt::format("{} (no token)", token);
    const float logit = logits(row)[token];
    const auto above = std::ranges::count_if(logits(row), [&](float other) { return other > logit; });
    return fmt::format("{} (logit {}, {} above it)", token, logit, above);
  }

  ops::Device& device_;
  ops::Phase phase_;
  Memory memory_;
  ops::Buffer mailbox_;
  ops::Step* step_;
  ops::Sample op_;
  std::uint32_t serial_ = 0;
};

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
    check("all NaN", logits, vocabulary, {{.temperature = 0}, {.temperature = 0, .banned_count = 1, .banned = {0}}});

    Sampler sampler(device(), GetParam().phase, logits, vocabulary);
    for (const Sampling& sampling : some_filters()) {
      const Token token = sampler.draw(sampling, 100, 0, 1)[0];
      EXPECT_TRUE(token >= 0 && token < vocabulary) << "all NaN, " << describe(sampling) << ": token " << token;
    }
  }
}

TEST_P(Sample, Bans) {
  for (const auto& [vocabulary, count] : {std::pair{7, 6}, {1001, 1}, {kLargeVocabulary, ops::kMaxBannedTokens}}) {
    std::vector<float> logits = normal_logits(vocabulary);
    std::vector<Sampling> settings = some_filters();
    for (int i = 0; i < count; ++i) {
      const Token token = vocabulary - 1 - i * (vocabulary / count);
      for (size_t at = token; at < logits.size(); at += vocabulary) logits[at] = 200;
      for (Sampling& sampling : settings) sampling.banned[sampling.banned_count++] = token;
    }
    check("best banned", logits, vocabulary, settings);
  }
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
  double total = 0;
  for (const float logit : row) total += std::exp(logit / kTemperature);
  double chi_square = 0;
  for (size_t token = 0; token < row.size(); ++token) {
    const double expected = kPasses * sampler.rows * std::exp(row[token] / kTemperature) / total;
    chi_square += std::pow(counts[token] - expected, 2) / expected;
  }
  EXPECT_LT(chi_square, 22.46) << "the 99.9% point for six degrees of freedom";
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
