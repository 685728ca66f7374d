#include <gtest/gtest.h>

#include <array>
#include <future>
#include <set>

#include "engine/engine.h"
#include "gguf/model_file.h"
#include "support/temp_folder.h"
#include "synth/presets.h"
#include "synth/synth.h"
#include "synth/vocabulary.h"

namespace headway::synth {
namespace {

class Collector final : public engine::Listener {
 public:
  bool on_token(const engine::Pick& pick) override {
    tokens_.push_back(pick.token);
    return true;
  }
  void on_end(const engine::Outcome& /*outcome*/) override { ended_.set_value(); }

  std::vector<Token> wait() {
    ended_.get_future().wait();
    return tokens_;
  }

 private:
  std::vector<Token> tokens_;
  std::promise<void> ended_;
};

std::vector<Token> generate(Options options, const engine::Request& request) {
  const support::TempFolder folder;
  options.folder = folder.path();
  const gguf::ModelFile file(write_model(options));
  engine::Engine engine(file, {.device = {engine::DeviceChoice::Kind::cpu}, .threads = 1});
  Collector collector;
  const auto ticket = engine.submit(request, collector);
  return collector.wait();
}

Vocabulary tiny_vocabulary() { return Vocabulary(find_preset("tiny").vocabulary); }

void expect_greedy_climb(const Options& options, Token start, int steps) {
  const Vocabulary vocabulary = tiny_vocabulary();
  std::vector<Token> expected;
  for (int step = 1; step <= steps; ++step) {
    expected.push_back(Vocabulary::word((vocabulary.rung_of(start) + step) % vocabulary.rungs(), 0));
  }
  EXPECT_EQ(generate(options, {.prompt = {'H', 'i', start}, .max_tokens = steps}), expected) << options.preset;
}

TEST(Generation, GreedyClimbsTheWholeLadderAndStartsOver) {
  for (const char* preset : {"tiny", "tiny-qwen35", "tiny-qwen35moe", "tiny-llama", "tiny-gemma4"}) {
    expect_greedy_climb({.preset = preset}, '\n', tiny_vocabulary().rungs());
  }
}

TEST(Generation, TheLadderSurvivesManyLayers) {
  expect_greedy_climb({.preset = "tiny", .layers = 48}, Vocabulary::word(50, 3), 24);
  expect_greedy_climb({.preset = "tiny-gemma4", .layers = 42}, Vocabulary::word(50, 3), 24);
}

void expect_sampling_among_siblings(const char* preset) {
  constexpr int kSteps = 600;
  const Vocabulary vocabulary = tiny_vocabulary();
  const std::vector<Token> tokens =
      generate({.preset = preset},
               {.prompt = {Vocabulary::word(0, 0)}, .max_tokens = kSteps, .sampling = {.temperature = 1, .seed = 1}});
  std::array<double, Vocabulary::kSiblings> shares{};
  for (int step = 0; step < kSteps; ++step) {
    ASSERT_EQ(vocabulary.rung_of(tokens.at(step)), (step + 1) % vocabulary.rungs());
    shares.at(Vocabulary::sibling_of(tokens[step])) += 1.0 / kSteps;
  }
  constexpr std::array kExpected{0.6, 0.25, 0.1, 0.05};
  for (size_t sibling = 0; sibling < shares.size(); ++sibling)
    EXPECT_NEAR(shares[sibling], kExpected[sibling], 0.05) << preset;
}

TEST(Generation, SamplingPicksAmongTheSiblings) {
  for (const char* preset : {"tiny", "tiny-gemma4"}) expect_sampling_among_siblings(preset);
}

TEST(Generation, ADeepRandomModelStaysVariedAndHearsItsWholePrompt) {
  for (const Options& options :
       {Options{.preset = "tiny", .layers = 48, .random = true}, {.preset = "tiny-gemma4", .random = true}}) {
    const std::vector<Token> tokens = generate(options, {.prompt = {1, 2, 3, 4, 5, 6}, .max_tokens = 16});
    EXPECT_GT(std::set(tokens.begin(), tokens.end()).size(), 12);
    EXPECT_NE(generate(options, {.prompt = {7, 2, 3, 4, 5, 6}, .max_tokens = 16}), tokens);
  }
}

}  // namespace
}  // namespace headway::synth
