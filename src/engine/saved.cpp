#include "engine/saved.h"

#include <algorithm>

namespace headway::engine {

const Checkpoint* last_within(std::span<const Checkpoint> checkpoints, int positions) {
  const auto beyond = std::ranges::upper_bound(checkpoints, positions, {}, &Checkpoint::position);
  return beyond == checkpoints.begin() ? nullptr : &*(beyond - 1);
}

int common_length(std::span<const Token> one, std::span<const Token> other) {
  return static_cast<int>(std::ranges::mismatch(one, other).in1 - one.begin());
}

}  // namespace headway::engine
