// How rows are divided among blocks. This also compiles for the host, so that it can be tested without a card.
#pragma once

#include "base/portable.h"

namespace headway::cuda::decode {

/// Consecutive rows of a matrix.
struct alignas(8) Share {
  int first;
  int count;
};

/// From rows · block / blocks on, rounded down, without a division. `inverse` is 1 / blocks, within a unit in its last
/// place, and there are at most 2²¹ rows.
HEADWAY_PORTABLE Share share_of(int rows, int block, int blocks, float inverse) {
  const float each = static_cast<float>(rows) * inverse;
  const auto before = [&](int number) {
    // The estimate is one off at most, which the remainder shows even if the products wrap around.
    const int estimate = static_cast<int>(each * static_cast<float>(number));
    const int left = static_cast<int>(static_cast<unsigned>(rows) * number - static_cast<unsigned>(estimate) * blocks);
    return estimate + (left >= blocks ? 1 : 0) - (left < 0 ? 1 : 0);
  };
  const int first = before(block);
  return {first, before(block + 1) - first};
}

}  // namespace headway::cuda::decode
