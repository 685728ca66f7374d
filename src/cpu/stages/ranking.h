#pragma once

#include <span>
#include <vector>

namespace headway::cpu {

struct Ranked {
  float score;
  int index;
};

/// The `count` highest scores, or all if there are fewer, best first. Ties go to the lower index, and a NaN counts as
/// −∞. The cost is one fast pass over the scores, plus what grows with `count`.
std::vector<Ranked> highest(std::span<const float> scores, int count);

}  // namespace headway::cpu
