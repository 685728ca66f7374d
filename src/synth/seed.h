#pragma once

#include <cstdint>

namespace headway::synth {

/// Random bits that depend only on the path taken from the first seed, so that any thread can make any part of a file.
class Seed {
 public:
  explicit Seed(std::uint64_t bits) : bits_(bits) {}

  /// Output number `index` of a SplitMix64 generator that starts here.
  [[nodiscard]] Seed branch(std::uint64_t index) const {
    std::uint64_t mixed = bits_ + (index + 1) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return Seed(mixed ^ mixed >> 31);
  }

  [[nodiscard]] std::uint64_t bits() const { return bits_; }

  /// Uniform in [0, 1).
  [[nodiscard]] double fraction() const { return static_cast<double>(bits_ >> 11) * 0x1p-53; }

 private:
  std::uint64_t bits_;
};

}  // namespace headway::synth
