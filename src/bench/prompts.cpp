#include "bench/prompts.h"

#include "base/error.h"
#include "synth/seed.h"
#include "synth/vocabulary.h"

namespace headway::bench {

std::vector<Token> make_prompt(const Workload& workload, int index, int vocabulary_size, bool stand_in) {
  const synth::Seed seed(workload.seed);
  const synth::Vocabulary ladder(vocabulary_size);
  if (vocabulary_size < 8 || (stand_in && ladder.rungs() < 1)) {
    fail("a vocabulary of {} tokens is too small to make prompts from", vocabulary_size);
  }
  const std::uint64_t start = static_cast<std::uint64_t>(index) * (workload.prompt_tokens + workload.output_tokens);
  const auto rung_at = [&](std::uint64_t place) {
    const std::uint64_t first_rung = seed.branch(0).bits() % ladder.rungs();
    return synth::Vocabulary::word(static_cast<int>((first_rung + place) % ladder.rungs()), 0);
  };
  // Vocabularies keep their bytes and control tokens at the two ends.
  const auto word_at = [&](std::uint64_t place) {
    return static_cast<Token>(vocabulary_size * (0.125 + 0.5 * seed.branch(place).fraction()));
  };

  std::vector<Token> prompt;
  for (int i = 0; i < workload.prompt_tokens; ++i) prompt.push_back(stand_in ? rung_at(start + i) : word_at(start + i));
  return prompt;
}

}  // namespace headway::bench
