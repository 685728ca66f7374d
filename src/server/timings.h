#pragma once

#include <nlohmann/json.hpp>

#include "chat/pace.h"
#include "server/json.h"

namespace headway::server {

/// llama-server's `timings` object.
inline Json timings(const engine::Outcome& outcome) {
  const chat::Pace prefill = chat::prefill_pace(outcome);
  const chat::Pace decode = chat::decode_pace(outcome);
  Json fields{
      {"cache_n", outcome.reused_tokens},
      {"prompt_n", outcome.computed_tokens},
      {"prompt_ms", outcome.prompt_time.count()},
      {"prompt_per_token_ms", prefill.ms_per_token},
      {"prompt_per_second", prefill.tokens_per_second},
      {"predicted_n", outcome.generated_tokens},
      {"predicted_ms", outcome.generation_time.count()},
      {"predicted_per_token_ms", decode.ms_per_token},
      {"predicted_per_second", decode.tokens_per_second},
  };
  if (outcome.drafted_tokens > 0) {
    fields["draft_n"] = outcome.drafted_tokens;
    fields["draft_n_accepted"] = outcome.accepted_tokens;
  }
  return fields;
}

}  // namespace headway::server
