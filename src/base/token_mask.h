#pragma once

// A set of tokens, as one bit for each: token t is bit t % 32 of word t / 32.

#include <cmath>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace headway {

using TokenMask = std::span<std::uint32_t>;

constexpr int mask_words(int vocabulary) { return (vocabulary + 31) / 32; }

inline bool allows(std::span<const std::uint32_t> mask, Token token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}
inline void allow(TokenMask mask, Token token) { mask[token / 32] |= 1U << token % 32; }
inline void forbid(TokenMask mask, Token token) { mask[token / 32] &= ~(1U << token % 32); }

/// Makes −∞ of the logits of the tokens that the mask lacks.
inline void apply_mask(std::span<const std::uint32_t> mask, std::span<float> logits) {
  for (Token token = 0; token < std::ssize(logits); ++token) {
    if (!allows(mask, token)) logits[token] = -INFINITY;
  }
}

}  // namespace headway
