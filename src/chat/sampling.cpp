#include "chat/sampling.h"

#include <algorithm>
#include <functional>
#include <random>

#include "engine/request.h"

namespace headway::chat {
namespace {

using engine::HostChain;
using engine::InvalidRequest;
using engine::SamplerKind;

// Far past any use, and small enough that no logit overflows.
constexpr double kLargest = 100;
constexpr double kLeastRepeatPenalty = 0.01;

constexpr int kUsualWindow = 64;

// Dividing by less could overflow, and the best token would win anyway.
constexpr float kGreedyBelow = 1e-6F;

// llama-server's seeds have 32 bits, so this is its -1.
constexpr std::uint64_t kRandomSeed32 = 0xFFFF'FFFF;

float within(double least, double most, double value, std::string_view name) {
  if (value >= least && value <= most) return static_cast<float>(value);
  fail<InvalidRequest>("'{}' must be from {} to {}, not {}", name, least, most, value);
}

int at_least(int least, int value, std::string_view name) {
  if (value < least) fail<InvalidRequest>("'{}' must be {} or more, not {}", name, least, value);
  return value;
}

int window_of(std::optional<int> last_n, int context, std::string_view name) {
  const int window = at_least(-1, last_n.value_or(kUsualWindow), name);
  return window == -1 ? context : std::min(window, context);
}

std::uint64_t random_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

ops::Sampling usual_values(const SamplingChoice& choice, int context) {
  ops::Sampling values{
      .temperature = within(0, kLargest, choice.temperature.value_or(0.8), "temperature"),
      .top_k = std::max(at_least(-1, choice.top_k.value_or(40), "top_k"), 0),
      .top_p = within(0, 1, choice.top_p.value_or(0.95), "top_p"),
      .min_p = within(0, 1, choice.min_p.value_or(0.05), "min_p"),
      .seed = choice.seed.value_or(SamplingChoice::kRandomSeed),
      .penalties = {
          .window = window_of(choice.repeat_last_n, context, "repeat_last_n"),
          .repeat = within(kLeastRepeatPenalty, kLargest, choice.repeat_penalty.value_or(1), "repeat_penalty"),
          .frequency = within(-kLargest, kLargest, choice.frequency_penalty.value_or(0), "frequency_penalty"),
          .presence = within(-kLargest, kLargest, choice.presence_penalty.value_or(0), "presence_penalty"),
      }};
  if (values.temperature < kGreedyBelow) values.temperature = 0;
  if (values.seed == SamplingChoice::kRandomSeed || values.seed == kRandomSeed32) values.seed = random_seed();
  return values;
}

engine::Dry dry_of(const SamplingChoice& choice, int context) {
  engine::Dry dry{.multiplier = within(0, kLargest, choice.dry_multiplier.value_or(0), "dry_multiplier"),
                  .window = window_of(choice.dry_penalty_last_n, context, "dry_penalty_last_n")};
  if (dry.is_neutral()) return dry;  // clients that leave it off send anything for the rest
  dry.base = within(1, kLargest, choice.dry_base.value_or(dry.base), "dry_base");
  dry.allowed_length = at_least(0, choice.dry_allowed_length.value_or(dry.allowed_length), "dry_allowed_length");
  const std::vector<std::string> breakers = choice.breakers();
  const auto is_too_long = [](const std::string& breaker) { return breaker.size() > kMaxBreakerBytes; };
  if (breakers.size() > kMaxBreakers || std::ranges::any_of(breakers, is_too_long)) {
    fail<InvalidRequest>("'dry_sequence_breakers' may hold {} strings of up to {} bytes", kMaxBreakers,
                         kMaxBreakerBytes);
  }
  return dry;
}

HostChain chain_of(const SamplingChoice& choice, int context) {
  using enum SamplerKind;
  HostChain chain{
      .order = choice.samplers.value_or(
          std::vector{penalties, dry, top_n_sigma, top_k, typical, top_p, min_p, xtc, temperature}),
      .dry = dry_of(choice, context),
      .top_n_sigma = within(-kLargest, kLargest, choice.top_n_sigma.value_or(-1), "top_n_sigma"),
      .typical_p = within(0, 1, choice.typical_p.value_or(1), "typical_p"),
      .xtc_probability = within(0, 1, choice.xtc_probability.value_or(0), "xtc_probability"),
  };
  chain.xtc_threshold = within(0, 1, choice.xtc_threshold.value_or(chain.xtc_threshold), "xtc_threshold");
  return chain;
}

bool suits_the_device(std::span<const SamplerKind> order) {
  using enum SamplerKind;
  const auto is_rare = [](SamplerKind kind) {
    return kind == dry || kind == top_n_sigma || kind == typical || kind == xtc;
  };
  return std::ranges::none_of(order, is_rare) && std::ranges::adjacent_find(order, std::greater_equal{}) == order.end();
}

}  // namespace

SamplingChoice SamplingChoice::over(const SamplingChoice& fallback) const {
  SamplingChoice merged = *this;
  for_each_setting([&](std::string_view, auto member) {
    if (!(merged.*member)) merged.*member = fallback.*member;
  });
  return merged;
}

Sampling SamplingChoice::resolve(int context) const {
  ops::Sampling values = usual_values(*this, context);
  HostChain chain = chain_of(*this, context);
  std::erase_if(chain.order, [&](SamplerKind kind) { return !chain.is_active(kind, values); });

  const auto is_absent = [&](SamplerKind kind) { return std::ranges::count(chain.order, kind) == 0; };
  if (is_absent(SamplerKind::penalties)) values.penalties = {};
  if (is_absent(SamplerKind::dry)) chain.dry = {};
  if (is_absent(SamplerKind::top_k)) values.top_k = 0;
  if (is_absent(SamplerKind::top_p)) values.top_p = 1;
  if (is_absent(SamplerKind::min_p)) values.min_p = 0;
  if (is_absent(SamplerKind::temperature)) values.temperature = 1;
  if (suits_the_device(chain.order)) return {values};
  return {values, std::move(chain)};
}

std::vector<std::string> SamplingChoice::breakers() const {
  return dry_sequence_breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"});
}

}  // namespace headway::chat
