#include "engine/host_sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "cpu/stages/sample.h"

namespace headway::engine {
namespace {

using enum SamplerKind;
using Tokens = std::vector<Token>;

const std::vector kUsualOrder{penalties, dry, top_n_sigma, top_k, typical, top_p, min_p, xtc, temperature};

struct Case {
  HostChain chain{.order = kUsualOrder};
  ops::Sampling sampling{.temperature = 1};
  std::vector<ops::Scored> biases;
  Tokens text{0};
  std::vector<float> logits;

  [[nodiscard]] Token sample() const { return sample_on_host(chain, sampling, biases, text, logits); }
};

double plain_dry_penalty(const Dry& settings, const Tokens& whole_text, Token token) {
  if (std::ranges::count(settings.breakers, Tokens{token}) > 0) return 0;
  const auto text = std::span(whole_text).last(std::min<size_t>(whole_text.size(), settings.window));
  const int size = static_cast<int>(text.size());
  int limit = size;
  for (int start = 0; start < size; ++start) {
    for (const Tokens& breaker : settings.breakers) {  // sorted, so the longest that matches comes last
      const int end = start + static_cast<int>(breaker.size());
      if (end <= size && std::ranges::equal(breaker, text.subspan(start, breaker.size()))) limit = size - end;
    }
  }
  int longest = -1;
  for (int place = 1; place < size; ++place) {
    int length = 0;
    while (length < std::min(place, limit) && text[place - 1 - length] == text[size - 1 - length]) ++length;
    if (text[place] == token) longest = std::max(longest, length);
  }
  if (longest < settings.allowed_length) return 0;
  return settings.multiplier * std::pow(settings.base, longest - settings.allowed_length);
}

/// The chain as its definitions read, with full sorts. Its logits are floats, so that ties fall alike.
class PlainChain {
 public:
  struct Entry {
    Token token;
    float logit;
    double probability = 0;
  };

  PlainChain(const Case& given, bool coin) : given_(given), coin_(coin) {
    for (Token token = 0; token < std::ssize(given.logits); ++token) left_.push_back({token, given.logits[token]});
    for (const auto& [token, bias] : given.biases) left_[token].logit += bias;
    normalise();
    for (const SamplerKind kind : given.chain.order) {
      apply(kind);
      normalise();
    }
  }

  [[nodiscard]] const std::vector<Entry>& left() const { return left_; }

  [[nodiscard]] Token winner() const {
    const int position = static_cast<int>(given_.text.size());
    const auto noisy = [&](const Entry& entry) {
      return entry.logit - std::log(-std::log(double{ops::uniform_draw(given_.sampling.seed, position, entry.token)}));
    };
    return std::ranges::max(left_, {}, noisy).token;
  }

 private:
  void normalise() {
    std::erase_if(left_, [](const Entry& entry) { return entry.logit == -INFINITY; });
    std::ranges::sort(left_, {}, [](const Entry& entry) { return std::pair(-entry.logit, entry.token); });
    const double best = left_.front().logit;
    const double total = sum([&](const Entry& entry) { return std::exp(entry.logit - best); });
    for (Entry& entry : left_) entry.probability = std::exp(entry.logit - best) / total;
  }

  template <class Term>
  [[nodiscard]] double sum(Term term) const {
    return std::transform_reduce(left_.begin(), left_.end(), 0.0, std::plus{}, term);
  }

  void keep_share(double share) {
    size_t count = 1;
    for (double mass = left_[0].probability; mass < share && count < left_.size();) mass += left_[count++].probability;
    if (share < 1) left_.resize(count);
  }

  void keep_logits_from(double least) {
    std::erase_if(left_, [&](const Entry& entry) { return entry.logit < least; });
  }

  void penalise(const ops::Penalties& settings) {
    const auto window = std::span(given_.text).last(std::min<size_t>(given_.text.size(), settings.window));
    for (Entry& entry : left_) {
      entry.logit = settings.apply(entry.logit, static_cast<int>(std::ranges::count(window, entry.token)));
    }
  }

  void keep_within_deviations(double count) {
    const auto size = static_cast<double>(left_.size());
    const double mean = sum([](const Entry& entry) { return double{entry.logit}; }) / size;
    const double variance = sum([&](const Entry& entry) { return std::pow(entry.logit - mean, 2); }) / size;
    if (count > 0) keep_logits_from(left_[0].logit - count * std::sqrt(variance));
  }

  void keep_typical(double share) {
    const double entropy =
        sum([](const Entry& e) { return e.probability > 0 ? -e.probability * std::log(e.probability) : 0; });
    std::ranges::stable_sort(left_, {}, [&](const Entry& e) { return std::abs(-std::log(e.probability) - entropy); });
    keep_share(share);
  }

  void exclude_top_choices(double threshold) {
    while (left_.size() > 1 && left_[1].probability >= threshold) left_.erase(left_.begin());
  }

  void temper(float value) {
    if (value == 0) return left_.resize(1);
    for (Entry& entry : left_) entry.logit /= value;
  }

  void apply(SamplerKind kind) {
    const HostChain& chain = given_.chain;
    const ops::Sampling& sampling = given_.sampling;
    switch (kind) {
      case penalties: return penalise(sampling.penalties);
      case dry:
        for (Entry& entry : left_)
          entry.logit -= static_cast<float>(plain_dry_penalty(chain.dry, given_.text, entry.token));
        return;
      case top_n_sigma: return keep_within_deviations(chain.top_n_sigma);
      case top_k: return left_.resize(std::min<size_t>(left_.size(), sampling.top_k > 0 ? sampling.top_k : SIZE_MAX));
      case typical: return keep_typical(chain.typical_p);
      case top_p: return keep_share(sampling.top_p);
      case min_p: return keep_logits_from(left_[0].logit + std::log(sampling.min_p));
      case xtc: return exclude_top_choices(coin_ ? chain.xtc_threshold : 1);
      case temperature: return temper(sampling.temperature);
    }
  }

  const Case& given_;
  bool coin_;
  std::vector<Entry> left_;
};

class HostSampler : public testing::Test {
 protected:
  template <class T>
  T one_of(std::initializer_list<T> values) {
    return values.begin()[random_() % values.size()];
  }

  Tokens random_tokens(size_t count, int alphabet) {
    Tokens tokens(count);
    for (Token& token : tokens) token = static_cast<Token>(random_() % alphabet);
    return tokens;
  }

  Dry random_dry(int alphabet) {
    std::set<Tokens> breakers;
    for (int count = one_of({0, 1, 4}); count > 0; --count) breakers.insert(random_tokens(one_of({1, 3, 4}), alphabet));
    return {0.8F, one_of({1.0F, 1.1F}), one_of({0, 1, 2, 4}), one_of({1, 7, 500}), {breakers.begin(), breakers.end()}};
  }

  Case usual_case(int vocabulary) {
    Case drawn{.sampling = {one_of({0.0F, 0.6F, 1.0F, 1.7F}),
                            one_of({0, 0, 1, 9, 5000}),
                            one_of({1.0F, 0.9F, 0.4F}),
                            one_of({0.0F, 0.05F}),
                            random_(),
                            {one_of({0, 5, 64}), 1.3F, 0.2F, 0.5F}},
               .biases = {{1, -INFINITY}, {2, 2.5F}},
               .text = random_tokens(1 + random_() % 40, 5)};
    std::normal_distribution<float> normal(0, one_of({0.5F, 3.0F}));
    for (int i = 0; i < vocabulary; ++i) drawn.logits.push_back(normal(random_));
    return drawn;
  }

  std::mt19937 random_{1};
};

TEST_F(HostSampler, AnyChainInAnyOrderPicksAsThePlainOne) {
  for (int trial = 0; trial < 2000; ++trial) {
    Case given = usual_case(one_of({6, 37, 300}));
    given.chain = {kUsualOrder,          one_of({Dry{}, random_dry(5)}), one_of({0.0F, 0.0F, 1.5F}),
                   one_of({1.0F, 0.6F}), one_of({0.0F, 1.0F}),           one_of({0.02F, 0.2F, 0.6F})};
    if (trial % 4 != 0) std::ranges::shuffle(given.chain.order, random_);
    if (trial % 3 == 0) given.chain.order[random_() % kUsualOrder.size()] = given.chain.order.front();
    ASSERT_EQ(given.sample(), PlainChain(given, given.chain.xtc_probability == 1).winner()) << "trial " << trial;
  }
}

TEST_F(HostSampler, ANeutralChainGivesTheDevicesToken) {
  for (int trial = 0; trial < 200; ++trial) {
    const Case given = usual_case(1000);
    Case adjusted = given;
    adjusted.chain.order = {penalties};
    std::vector<float> logits(given.logits.size(), -INFINITY);
    const PlainChain plain(adjusted, false);
    for (const auto& entry : plain.left()) logits[entry.token] = entry.logit;
    ASSERT_EQ(given.sample(), cpu::pick_token(given.sampling, logits, std::ssize(given.text))) << "trial " << trial;
  }
}

TEST_F(HostSampler, DrawsFollowTheChainsDistribution) {
  constexpr int kDraws = 10'000;
  const std::vector<HostChain> chains{
      {.order = kUsualOrder, .typical_p = 0.7F},
      {.order = kUsualOrder, .top_n_sigma = 2},
      {.order = kUsualOrder, .xtc_probability = 0.3F, .xtc_threshold = 0.12F},
      {.order = kUsualOrder, .dry = {.multiplier = 0.8F, .window = 64}},
      {.order = {temperature, top_p, top_k}},
  };
  for (const HostChain& chain : chains) {
    Case given{.chain = chain,
               .sampling = {.temperature = 1.5F, .top_k = 7, .top_p = 0.9F},
               .text = {3, 4, 5, 0, 3, 4, 5},
               .logits = {2, 1.6F, 1.3F, 0.9F, 0.4F, 0, -0.5F, -1, -3}};
    std::vector<double> expected(given.logits.size());
    for (const bool coin : {false, true}) {
      const PlainChain plain(given, coin);
      const double chance = coin ? chain.xtc_probability : 1 - chain.xtc_probability;
      for (const auto& entry : plain.left()) expected[entry.token] += kDraws * chance * entry.probability;
    }
    std::vector<int> counts(expected.size());
    for (; given.sampling.seed < kDraws; ++given.sampling.seed) ++counts[given.sample()];
    for (size_t token = 0; token < counts.size(); ++token) {
      EXPECT_NEAR(counts[token], expected[token], 4 * std::sqrt(expected[token]))
          << "chain " << &chain - chains.data() << ", token " << token;
    }
  }
}

TEST_F(HostSampler, DryPenalisesWhatWouldExtendARepeat) {
  const auto penalised = [](const Dry& settings) {
    std::vector<float> logits(5);
    settings.apply(Tokens{0, 1, 2, 3, 1, 2, 4, 0, 1, 2}, logits);
    return logits;
  };
  EXPECT_EQ(penalised({1, 3, 2, 99}), (std::vector<float>{0, 0, 0, -3, -1}));
  EXPECT_EQ(penalised({1, 3, 2, 6}), (std::vector<float>{0, 0, 0, 0, -1}));
  EXPECT_EQ(penalised({1, 3, 2, 99, {{4, 0}}}), (std::vector<float>{0, 0, 0, -1, -1}));
  EXPECT_EQ(penalised({1, 3, 2, 99, {{3}}}), (std::vector<float>{0, 0, 0, 0, -1}));
  EXPECT_EQ(penalised({1, 3, 2, 99, {{1}}}), (std::vector<float>{0, 0, 0, 0, 0}));
}

TEST_F(HostSampler, DryAgreesWithThePlainDefinition) {
  for (int trial = 0; trial < 1000; ++trial) {
    const int alphabet = one_of({1, 2, 4});
    const Dry settings = random_dry(alphabet + 1);
    const Tokens text = random_tokens(1 + random_() % 150, alphabet);
    std::vector<float> logits(alphabet);
    settings.apply(text, logits);
    for (Token token = 0; token < alphabet; ++token) {
      ASSERT_FLOAT_EQ(-logits[token], plain_dry_penalty(settings, text, token)) << "trial " << trial;
    }
  }
}

TEST_F(HostSampler, CopesWithAWholeContextOfOneToken) {
  constexpr int kSize = 262'144;
  Case given{.chain = {.order = kUsualOrder, .dry = {.multiplier = 2, .window = kSize}, .typical_p = 0.5F},
             .text = Tokens(kSize, 7),
             .logits = std::vector<float>(kSize)};
  given.logits[7] = 200;
  given.logits[kSize - 1] = 100;
  EXPECT_EQ(given.sample(), kSize - 1);
}

TEST_F(HostSampler, TakesLogitsThatAreNotFiniteAsTheDeviceDoes) {
  Case given{.chain = {{xtc, typical, top_p, top_n_sigma, min_p, temperature, top_k}, {}, 1, 0.5F, 1},
             .sampling = {0.5F, 2, 0.9F, 0.1F}};
  for (const auto& [logits, token] : {std::pair{std::vector{NAN, -INFINITY, 1.0F}, 2},
                                      {{0, INFINITY, INFINITY}, 1},
                                      {{-INFINITY, NAN, -INFINITY}, 0}}) {
    given.logits = logits;
    EXPECT_EQ(given.sample(), token);
  }
}

}  // namespace
}  // namespace headway::engine
