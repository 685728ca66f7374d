#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace headway::bench {

/// Interpolates between the two nearest values. `share` is from 0 to 1, and there is at least one value.
inline double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], place - std::floor(place));
}

struct Spread {
  explicit Spread(const std::vector<double>& values)
      : least(quantile(values, 0)), median(quantile(values, 0.5)), most(quantile(values, 1)) {}

  /// How far the farthest value lies from the median.
  [[nodiscard]] double reach() const { return std::max(most - median, median - least); }

  double least;
  double median;
  double most;
};

}  // namespace headway::bench
