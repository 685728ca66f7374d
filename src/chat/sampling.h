#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/host_sampler.h"
#include "ops/sampling.h"

namespace headway::chat {

inline constexpr size_t kMaxBreakers = 256;
inline constexpr size_t kMaxBreakerBytes = engine::kMaxBreakerTokens;

struct Bias {
  std::variant<std::string, Token> target;  // a text stands for each of its tokens
  double amount = 0;                        // −∞ bans
};

struct Sampling {
  ops::Sampling values;
  std::optional<engine::HostChain> host_chain;  // if the device cannot do it; DRY's breakers are still to be filled in
};

/// The sampling settings that one source (a request, the flags or the model file) has an opinion on.
struct SamplingChoice {
  static constexpr std::uint64_t kRandomSeed = ~std::uint64_t{0};  // -1

  std::optional<double> temperature;
  std::optional<int> top_k;  // 0 or -1: off
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<std::uint64_t> seed;
  std::optional<int> repeat_last_n;  // -1: the context
  std::optional<double> repeat_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<std::vector<Bias>> logit_bias;
  std::optional<bool> ignore_eos;
  std::optional<double> top_n_sigma;
  std::optional<double> typical_p;
  std::optional<double> xtc_probability;
  std::optional<double> xtc_threshold;
  std::optional<double> dry_multiplier;
  std::optional<double> dry_base;
  std::optional<int> dry_allowed_length;
  std::optional<int> dry_penalty_last_n;  // -1: the context
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  std::optional<std::vector<engine::SamplerKind>> samplers;

  /// Calls `visit` with each setting's name in a request, and its member.
  template <class Visit>
  static void for_each_setting(Visit visit) {
    visit("temperature", &SamplingChoice::temperature);
    visit("top_k", &SamplingChoice::top_k);
    visit("top_p", &SamplingChoice::top_p);
    visit("min_p", &SamplingChoice::min_p);
    visit("seed", &SamplingChoice::seed);
    visit("repeat_last_n", &SamplingChoice::repeat_last_n);
    visit("repeat_penalty", &SamplingChoice::repeat_penalty);
    visit("presence_penalty", &SamplingChoice::presence_penalty);
    visit("frequency_penalty", &SamplingChoice::frequency_penalty);
    visit("logit_bias", &SamplingChoice::logit_bias);
    visit("ignore_eos", &SamplingChoice::ignore_eos);
    visit("top_n_sigma", &SamplingChoice::top_n_sigma);
    visit("typical_p", &SamplingChoice::typical_p);
    visit("xtc_probability", &SamplingChoice::xtc_probability);
    visit("xtc_threshold", &SamplingChoice::xtc_threshold);
    visit("dry_multiplier", &SamplingChoice::dry_multiplier);
    visit("dry_base", &SamplingChoice::dry_base);
    visit("dry_allowed_length", &SamplingChoice::dry_allowed_length);
    visit("dry_penalty_last_n", &SamplingChoice::dry_penalty_last_n);
    visit("dry_sequence_breakers", &SamplingChoice::dry_sequence_breakers);
    visit("samplers", &SamplingChoice::samplers);
  }

  /// These, with the gaps filled from `fallback`.
  [[nodiscard]] SamplingChoice over(const SamplingChoice& fallback) const;

  /// Fills the remaining gaps as llama-server does, and draws a seed if need be. No window is longer than `context`.
  /// Throws InvalidRequest, naming the setting, if one is out of range.
  [[nodiscard]] Sampling resolve(int context = std::numeric_limits<int>::max()) const;

  /// `dry_sequence_breakers`, or llama-server's.
  [[nodiscard]] std::vector<std::string> breakers() const;
};

}  // namespace headway::chat
