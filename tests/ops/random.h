#pragma once

#include <cstddef>
#include <cstdint>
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

  std::vector<float> normal(size_t count, float deviation = 1) {
    std::normal_distribution distribution(0.0F, deviation);
    std::vector<float> values(count);
    for (float& value : values) value = distribution(engine_);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace headway::op_test
