#pragma once

// The settings of the sampler, and the arithmetic that every implementation of it shares.

#include <cmath>
#include <cstdint>

#include "base/portable.h"
#include "base/token.h"

namespace headway::ops {

/// They bear on the tokens among the last `window` of the text, prompt included.
struct Penalties {
  std::int32_t window = 0;
  float repeat = 1;
  float frequency = 0;
  float presence = 0;

  [[nodiscard]] HEADWAY_PORTABLE bool are_neutral() const {
    return window == 0 || (repeat == 1 && frequency == 0 && presence == 0);
  }

  /// The logit of a token that is in the window `count` times.
  [[nodiscard]] HEADWAY_PORTABLE float apply(float logit, int count) const {
    if (count == 0) return logit;
    return (logit > 0 ? logit / repeat : logit * repeat) - fmaf(static_cast<float>(count), frequency, presence);
  }
};

/// See `Sample` for what each value does. The defaults are greedy.
struct Sampling {
  float temperature = 0;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;
  Penalties penalties;
};

/// A token with a logit, or with an amount to add to its logit.
struct alignas(8) Scored {
  Token token = 0;
  float value = 0;
};

/// The most tokens whose probabilities are reported for one position.
inline constexpr int kMaxLikeliest = 128;

/// The uniform draw, strictly between 0 and 1, that `token` gets at `position`. Being a pure function, it has no state
/// to restore when a step is discarded.
HEADWAY_PORTABLE float uniform_draw(std::uint64_t seed, std::int32_t position, Token token) {
  const auto mix = [](std::uint64_t x) {  // the SplitMix64 finaliser
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
  };
  const std::uint64_t counter = static_cast<std::uint64_t>(position) << 32 | static_cast<std::uint32_t>(token);
  const std::uint64_t bits = mix(mix(seed) + (counter + 1) * 0x9e3779b97f4a7c15ULL);
  return (static_cast<float>(bits >> 41) + 0.5F) * 0x1p-23F;
}

}  // namespace headway::ops
