#pragma once

// Log probabilities as JSON.

#include <span>

#include "chat/events.h"
#include "server/json.h"

namespace headway::server {

/// An object for each token, as in OpenAI's chat API and in all of llama-server's.
Json odds_by_token(std::span<const chat::Odds> odds);

/// The parallel arrays of OpenAI's completions API. `characters` counts those of the tokens so far.
Json odds_in_columns(std::span<const chat::Odds> odds, size_t& characters);

}  // namespace headway::server
