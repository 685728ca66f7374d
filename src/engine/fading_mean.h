#pragma once

#include <cmath>
#include <cstdint>

namespace headway::engine {

/// A mean that forgets old samples as steps go by.
struct FadingMean {
  double value = 0;
  double weight = 0;       // 0 until there is a sample
  std::uint64_t step = 0;  // of the last one

  [[nodiscard]] double weight_at(std::uint64_t now) const {
    constexpr double kMemory = 0.97;  // what is left of a sample's weight a step later
    return weight * std::pow(kMemory, static_cast<double>(now - step));
  }

  void add(double sample, std::uint64_t now) {
    weight = weight_at(now) + 1;
    step = now;
    value += (sample - value) / weight;
  }
};

}  // namespace headway::engine
