#include "engine/generation.h"

#include <algorithm>
#include <limits>

namespace headway::engine {
namespace {

using Clock = std::chrono::steady_clock;

/// Queues what the sequence lacks of the prompt. Returns false if the job is cancelled first.
bool prefill(Sequence& sequence, const Job& job, int ubatch, bool samples, Outcome& outcome) {
  const std::span<const Token> prompt = job.request.prompt;
  // The last token is always computed, for its logits.
  outcome.reused_tokens = sequence.keep_prefix(prompt.first(job.request.reuse_prefix ? prompt.size() - 1 : 0));
  for (auto rest = prompt.subspan(outcome.reused_tokens); !rest.empty();) {
    if (job.cancelled) return false;
    const auto chunk = rest.first(std::min<size_t>(rest.size(), ubatch));
    rest = rest.subspan(chunk.size());
    sequence.append(chunk, rest.empty() && samples ? std::optional(job.request.sampling) : std::nullopt);
    outcome.computed_tokens += static_cast<int>(chunk.size());
  }
  return true;
}

}  // namespace

void generate(Sequence& sequence, const Job& job, int ubatch, Outcome& outcome) {
  const auto start = Clock::now();
  const int room = sequence.capacity() - static_cast<int>(job.request.prompt.size());
  const int wanted = job.request.max_tokens.value_or(std::numeric_limits<int>::max());
  const int limit = std::min(wanted, room);
  if (!prefill(sequence, job, ubatch, limit > 0, outcome)) {
    outcome.ending = Ending::cancelled;
    return;
  }
  if (limit == 0) {
    sequence.drain();
    outcome.prompt_time = Clock::now() - start;
  }

  outcome.ending = wanted <= room ? Ending::token_limit : Ending::context_full;
  while (outcome.generated_tokens < limit) {
    const bool more = outcome.generated_tokens + 1 < limit;
    if (more && sequence.overlaps()) sequence.step();

    const Token token = sequence.receive();
    const auto elapsed = Clock::now() - start;
    if (outcome.generated_tokens++ == 0) outcome.prompt_time = elapsed;
    outcome.generation_time = elapsed - outcome.prompt_time;
    if (const bool goes_on = job.listener.on_token(token); !goes_on || job.cancelled) {
      outcome.ending = goes_on ? Ending::cancelled : Ending::stopped;
      outcome.discarded_steps = sequence.discard() ? 1 : 0;
      return;
    }

    if (more && !sequence.overlaps()) sequence.step();
  }
}

}  // namespace headway::engine
