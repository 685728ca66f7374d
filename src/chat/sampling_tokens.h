#pragma once

// The sampling settings that need the tokenizer.

#include <span>
#include <string>
#include <vector>

#include "chat/codec.h"
#include "chat/sampling.h"

namespace headway::chat {

inline constexpr size_t kMaxBiasedTokens = size_t{1} << 18;
inline constexpr size_t kMaxBreakerSpellings = size_t{1} << 19;

/// `logit_bias` and `ignore_eos`. Throws InvalidRequest.
std::vector<ops::Scored> biases_of(const SamplingChoice& choice, const Codec& codec);

/// The ways to write the `texts`, for engine::Dry: each token that holds one, and each that ends in the start of one,
/// followed by the tokens of the rest. Throws InvalidRequest if there are too many.
std::vector<std::vector<Token>> breaker_tokens(std::span<const std::string> texts, const text::Tokenizer& tokenizer);

}  // namespace headway::chat
