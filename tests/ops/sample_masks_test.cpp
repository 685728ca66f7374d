#include <cmath>
#include <random>
#include <thread>

#include "base/token_mask.h"
#include "sampler_rig.h"

namespace headway::op_test {
namespace {

using namespace std::chrono_literals;

using SampleMasks = OpTest;
HEADWAY_IN_PHASE(Decode, SampleMasks, decode);

/// Masks in shared memory, which allow nothing until they are written.
struct SharedMasks {
  SharedMasks(ops::Device& device, size_t words)
      : bits(device.allocate_shared(words * sizeof(std::uint32_t))), ready(device.allocate_shared(sizeof(ops::Flag))) {}

  [[nodiscard]] std::uint32_t* words() const { return reinterpret_cast<std::uint32_t*>(bits.get()); }
  [[nodiscard]] ops::Flag& flag() const { return *reinterpret_cast<ops::Flag*>(ready.get()); }

  ops::Buffer bits;
  ops::Buffer ready;
};

TEST_P(SampleMasks, AMaskThatComesLateActsAsBans) {
  constexpr int kRows = 5;
  for (const int vocabulary : {33, 5003, 248'320}) {
    Sampler sampler(device(), ops::Phase::decode, Random().normal(size_t{kRows} * vocabulary, 3), vocabulary);
    const size_t words = mask_words(vocabulary);
    std::mt19937 random(vocabulary);
    std::vector<std::uint32_t> bits(kRows * words);
    const auto mask = [&](size_t row) { return std::span(bits).subspan(row * words, words); };
    // Row 0 has none, and the last may take only the last token.
    for (std::uint32_t& word : mask(1)) word = random();
    for (std::uint32_t& word : mask(2)) word = ~0U;
    for (int i = 0; i < 7; ++i) allow(mask(3), static_cast<Token>(random() % vocabulary));
    allow(mask(4), vocabulary - 1);

    const SharedMasks shared(device(), bits.size());
    sampler.use_masks({shared.words(), &shared.flag(), 5s}, [&](std::uint32_t serial) {
      std::this_thread::sleep_for(2ms);
      std::ranges::copy(bits, shared.words());
      device().raise(shared.flag(), serial);
      return false;
    });
    for (const Sampling& sampling : {Sampling{},
                                     {.temperature = 50, .seed = 1},
                                     {.temperature = 50, .top_k = 20, .top_p = 0.9F, .penalties = {4, 1.5F, 1, 1}},
                                     {.temperature = 2, .top_p = 0.5F, .min_p = 0.01F}}) {
      const Ask plain{.sampling = sampling, .biases = {{0, 4}}, .likeliest = 1, .text = {1, 2, vocabulary - 1}};
      std::vector masked(kRows, plain);
      std::vector banned(kRows, plain);
      for (int row = 1; row < kRows; ++row) {
        masked[row].is_masked = true;
        if (!allows(mask(row), 0)) banned[row].biases.clear();
        for (Token token = 0; token < vocabulary; ++token) {
          if (!allows(mask(row), token)) banned[row].biases.push_back({token, -INFINITY});
        }
      }
      const std::vector<Token> expected = sampler.draw_each(banned);
      const float log_total = sampler.report(3).log_total;
      std::fill_n(shared.words(), bits.size(), 0);
      EXPECT_EQ(sampler.draw_each(masked), expected) << vocabulary << ", " << describe(sampling);
      EXPECT_EQ(sampler.report(3).log_total, log_total) << "reports are of the raw logits";
      EXPECT_EQ(expected.back(), vocabulary - 1);
    }
  }
}

TEST_P(SampleMasks, OnlyMaskedRowsWaitAndAMaskThatNeverComesPoisonsTheStep) {
  constexpr int kVocabulary = 100;
  Sampler sampler(device(), ops::Phase::decode, Random().normal(size_t{2} * kVocabulary, 3), kVocabulary);
  const SharedMasks shared(device(), size_t{2} * mask_words(kVocabulary));
  const Ask plain{.text = {1}};
  const Ask masked{.text = {1}, .is_masked = true};

  sampler.use_masks({shared.words(), &shared.flag(), 10ms}, [](std::uint32_t /*serial*/) { return false; });
  sampler.draw_each({plain, plain});
  sampler.use_masks({shared.words(), &shared.flag(), 10ms}, [](std::uint32_t /*serial*/) { return true; });
  sampler.draw_each({plain, masked});
  sampler.use_masks({shared.words(), &shared.flag(), 5s}, [&](std::uint32_t serial) {
    device().raise(shared.flag(), serial + ops::kAborted);
    return true;
  });
  sampler.draw_each({masked, plain});
}

}  // namespace
}  // namespace headway::op_test
