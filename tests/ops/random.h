#pragma once

#include <cstddef>
#include <cstdint>
#include <numbers>
#include <random>
#include <vector>

namespace headway::op_test {

/// Seeded test data.
class Random {
 public:
  explicit Random(std::uint64_t seed = 1) : engine_(seed) {}

  std::uint64_t bits() { return engine_(); }
  /// Both ends are included.
  int between(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }
  float uniform(float low, float high) { return std::uniform_real_distribution(low, high)(engine_); }

  std::vector<float> uniform(size_t count, float low, float high) {
    std::vector<float> values(count);
    for (float& value : values) value = uniform(low, high);
    return values;
  }

  /// Nearly normal, and several times cheaper: each value is the sum of the four quarters of one draw.
  std::vector<float> normal(size_t count, float deviation = 1) {
    const float unit = deviation * std::numbers::sqrt3_v<float> / 0x10000;
    std::vector<float> values(count);
    for (float& value : values) {
      const std::uint64_t draw = engine_();
      const auto sum = static_cast<int>((draw & 0xffff) + (draw >> 16 & 0xffff) + (draw >> 32 & 0xffff) + (draw >> 48));
      value = static_cast<float>(sum - 2 * 0xffff) * unit;
    }
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace headway::op_test
