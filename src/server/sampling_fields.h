#pragma once

// The fields that choose a token, or ask about its odds. Both readers throw InvalidRequest.

#include <optional>

#include "chat/sampling.h"
#include "server/field.h"

namespace headway::server {

chat::SamplingChoice read_sampling(const Field& body);

/// How many of the likeliest tokens to report, if probabilities are wanted at all: by `n_probs`, or by `logprobs` as a
/// count, or as true with `top_logprobs`.
std::optional<int> read_likeliest(const Field& body);

}  // namespace headway::server
