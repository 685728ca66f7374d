#include "chat/sampling.h"

#include <algorithm>
#include <array>
#include <random>
#include <ranges>

#include "engine/request.h"
#include "gguf/metadata.h"

namespace headway::chat {
namespace {

constexpr double kMaxTemperature = 100;

// Dividing by less could overflow, and the best token would win anyway.
constexpr float kGreedyBelow = 1e-6F;

// llama-server's seeds have 32 bits, so this is its -1.
constexpr std::uint64_t kRandomSeed32 = 0xFFFF'FFFF;

float from_zero_to(double most, double value, std::string_view name) {
  if (value >= 0 && value <= most) return static_cast<float>(value);
  fail<engine::InvalidRequest>("'{}' must be from 0 to {}, not {}", name, most, value);
}

std::uint64_t random_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

bool is_our_sequence(std::string_view sequence) {
  std::vector<std::string> chain;
  for (const auto name : std::views::split(sequence, ';')) chain.emplace_back(name.begin(), name.end());
  return chain.empty() || keeps_sampler_order(chain);
}

/// `name` is what follows `general.sampling.`.
bool is_satisfied(std::string_view name, const gguf::Metadata& metadata, std::string_view key) {
  constexpr auto kApplied = std::to_array<std::string_view>({"temp", "top_k", "top_p", "min_p"});
  // These only tune a sampler that another key turns on.
  constexpr auto kTuning =
      std::to_array<std::string_view>({"penalty_last_n", "xtc_threshold", "mirostat_tau", "mirostat_eta"});
  if (std::ranges::count(kApplied, name) > 0 || std::ranges::count(kTuning, name) > 0) return true;
  try {
    if (name == "sequence") return is_our_sequence(metadata.get<std::string_view>(key));
    if (name == "penalty_repeat") return metadata.get<double>(key) == 1;
    return (name == "mirostat" || name == "xtc_probability") && metadata.get<double>(key) == 0;
  } catch (const Error&) {
    return false;  // a value of the wrong type is no reason to refuse the model
  }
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
  if (sampling.seed == kRandomSeed || sampling.seed == kRandomSeed32) sampling.seed = random_seed();
  return sampling;
}

bool keeps_sampler_order(std::span<const std::string> chain) {
  static constexpr auto kOrder = std::to_array<std::string_view>({"top_k", "top_p", "min_p", "temperature"});
  const auto is_ours = [](std::string_view name) { return std::ranges::count(kOrder, name) > 0; };
  return std::ranges::equal(chain | std::views::filter(is_ours), kOrder);
}

std::vector<std::string> unsupported_sampling_keys(const gguf::Metadata& metadata) {
  constexpr std::string_view kPrefix = "general.sampling.";
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata.values()) {
    if (key.starts_with(kPrefix) && !is_satisfied(key.substr(kPrefix.size()), metadata, key)) keys.push_back(key);
  }
  return keys;
}

}  // namespace headway::chat
