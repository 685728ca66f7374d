#include "chat/sampling.h"

#include <random>

#include "engine/request.h"
#include "gguf/metadata.h"

namespace headway::chat {
namespace {

constexpr double kMaxTemperature = 100;

// Dividing by less could overflow, and the best token would win anyway.
constexpr float kGreedyBelow = 1e-6F;

float from_zero_to(double most, double value, std::string_view name) {
  if (value >= 0 && value <= most) return static_cast<float>(value);
  fail<engine::InvalidRequest>("'{}' must be from 0 to {}, not {}", name, most, value);
}

std::uint64_t random_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

}  // namespace

SamplingChoice SamplingChoice::recommended_by(const gguf::Metadata& metadata) {
  return {
      .temperature = metadata.find<double>("general.sampling.temp"),
      .top_k = metadata.find<int>("general.sampling.top_k"),
      .top_p = metadata.find<double>("general.sampling.top_p"),
      .min_p = metadata.find<double>("general.sampling.min_p"),
  };
}

SamplingChoice SamplingChoice::over(const SamplingChoice& fallback) const {
  return {
      .temperature = temperature ? temperature : fallback.temperature,
      .top_k = top_k ? top_k : fallback.top_k,
      .top_p = top_p ? top_p : fallback.top_p,
      .min_p = min_p ? min_p : fallback.min_p,
      .seed = seed ? seed : fallback.seed,
  };
}

ops::Sampling SamplingChoice::resolve() const {
  ops::Sampling sampling{
      .temperature = from_zero_to(kMaxTemperature, temperature.value_or(0.8), "temperature"),
      .top_k = top_k.value_or(40),
      .top_p = from_zero_to(1, top_p.value_or(0.95), "top_p"),
      .min_p = from_zero_to(1, min_p.value_or(0.05), "min_p"),
      .seed = seed.value_or(kRandomSeed),
  };
  if (sampling.top_k < -1) fail<engine::InvalidRequest>("'top_k' must be -1 or more, not {}", sampling.top_k);
  if (sampling.top_k == -1) sampling.top_k = 0;
  if (sampling.temperature < kGreedyBelow) sampling.temperature = 0;
  if (sampling.seed == kRandomSeed) sampling.seed = random_seed();
  return sampling;
}

}  // namespace headway::chat
