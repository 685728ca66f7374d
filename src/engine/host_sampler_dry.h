#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace headway::engine {

inline constexpr int kMaxBreakerTokens = 64;

/// "Don't repeat yourself". Where the last n tokens of the text came before within its last `window`, the token that
/// followed them there loses multiplier · base^(n − allowed_length), for its longest n of at least `allowed_length`.
/// n counts only tokens after the breaker that starts last, and a token that is a breaker by itself loses nothing.
struct Dry {
  float multiplier = 0;
  float base = 1.75F;
  int allowed_length = 2;
  int window = 0;
  std::vector<std::vector<Token>> breakers;  // sorted; each of 1 to kMaxBreakerTokens tokens

  [[nodiscard]] bool is_neutral() const { return multiplier == 0 || window == 0; }

  /// Takes time in proportion to the window.
  void apply(std::span<const Token> text, std::span<float> logits) const;
};

}  // namespace headway::engine
