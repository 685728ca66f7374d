#include "cpu/stages/ranking.h"

#include <algorithm>
#include <cmath>

#include "cpu/simd/kernels.h"

namespace headway::cpu {

std::vector<Ranked> highest(std::span<const float> scores, int count) {
  const int size = static_cast<int>(scores.size());
  count = std::min(count, size);
  if (count == 0) return {};
  const auto is_better = [](const Ranked& a, const Ranked& b) {
    return a.score > b.score || (a.score == b.score && a.index < b.index);
  };

  std::vector<Ranked> best;
  const size_t room = 2 * static_cast<size_t>(count);
  best.reserve(room);
  int next = 0;
  for (; next < count; ++next) best.push_back({std::isnan(scores[next]) ? -INFINITY : scores[next], next});

  // Only a score above the worst one kept can displace it.
  const auto find_above = simd::kernels().find_above;
  while (true) {
    std::ranges::nth_element(best, best.begin() + count - 1, is_better);
    best.resize(count);
    if (next == size) break;
    const float floor = best.back().score;
    while (best.size() < room && (next = find_above(scores.data(), next, size, floor)) < size) {
      best.push_back({scores[next], next});
      ++next;
    }
  }
  std::ranges::sort(best, is_better);
  return best;
}

}  // namespace headway::cpu
