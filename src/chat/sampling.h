#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/sampling.h"

namespace headway::gguf {
class Metadata;
}

namespace headway::chat {

/// The sampling settings that one source (a request, the flags or the model file) has an opinion on.
struct SamplingChoice {
  static constexpr std::uint64_t kRandomSeed = ~std::uint64_t{0};  // -1

  std::optional<double> temperature;
  std::optional<int> top_k;  // 0 or -1: off
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<std::uint64_t> seed;

  /// The `general.sampling.*` keys.
  static SamplingChoice recommended_by(const gguf::Metadata& metadata);

  /// These, with the gaps filled from `fallback`.
  [[nodiscard]] SamplingChoice over(const SamplingChoice& fallback) const;

  /// Fills the remaining gaps as llama-server does, and draws a seed if need be. Throws InvalidRequest, naming the
  /// setting, if one is out of range.
  [[nodiscard]] ops::Sampling resolve() const;
};

/// Whether a chain of llama-server's samplers, by name, holds ours in our order. The others in it do not count.
bool keeps_sampler_order(std::span<const std::string> chain);

/// The file's `general.sampling.*` keys that ask for something that we do not do.
std::vector<std::string> unsupported_sampling_keys(const gguf::Metadata& metadata);

}  // namespace headway::chat
