#pragma once

#include <chrono>

#include "engine/request.h"

namespace headway::chat {

/// Both are 0 where there was nothing to time.
struct Pace {
  Pace(int tokens, std::chrono::duration<double, std::milli> time) {
    if (tokens <= 0 || time.count() <= 0) return;
    ms_per_token = time.count() / tokens;
    tokens_per_second = 1000 / ms_per_token;
  }

  double ms_per_token = 0;
  double tokens_per_second = 0;
};

inline Pace prefill_pace(const engine::Outcome& outcome) { return {outcome.computed_tokens, outcome.prompt_time}; }

/// The first token comes out of the prefill, so it does not count.
inline Pace decode_pace(const engine::Outcome& outcome) {
  return {outcome.generated_tokens - 1, outcome.generation_time};
}

}  // namespace headway::chat
