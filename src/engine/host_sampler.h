#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/host_sampler_dry.h"
#include "ops/sampling.h"

namespace headway::engine {

/// In llama-server's order, which is also the device's.
enum class SamplerKind : std::uint8_t { penalties, dry, top_n_sigma, top_k, typical, top_p, min_p, xtc, temperature };

/// A chain of samplers that the device's cannot stand for. Each sees the softmax over the tokens that are left. Those
/// that the device has too take their values from ops::Sampling.
struct HostChain {
  std::vector<SamplerKind> order;  // after the biases; one that is not here does not run
  Dry dry;
  /// If above 0, keeps the logits within so many standard deviations of the best.
  float top_n_sigma = 0;
  /// If below 1, keeps the fewest tokens whose mass is above it, from those whose surprise is nearest the entropy.
  float typical_p = 1;
  /// With this chance, drops all but the least likely of the tokens whose probability reaches the threshold.
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;

  /// Whether that sampler can change anything, at these values.
  [[nodiscard]] bool is_active(SamplerKind kind, const ops::Sampling& sampling) const;
};

/// Picks the token that follows `text`, from its raw `logits`. `biases` are of distinct tokens. The result is a pure
/// function of the arguments.
Token sample_on_host(const HostChain& chain, const ops::Sampling& sampling, std::span<const ops::Scored> biases,
                     std::span<const Token> text, std::span<const float> logits);

}  // namespace headway::engine
