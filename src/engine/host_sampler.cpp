#include "engine/host_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "cpu/simd/kernels.h"
#include "cpu/stages/ranking.h"
#include "cpu/stages/sample.h"

namespace headway::engine {
namespace {

constexpr Token kCoin = -1;        // no token shares its draw
constexpr float kWeightless = 40;  // logits this far behind add nothing to a sum, even all together

struct Candidate {
  Token token;
  float logit;
  float rank;  // the lowest is kept first
  float mass;  // exp(logit − best)
};

double mass_of(std::span<const Candidate> candidates) {
  return std::accumulate(candidates.begin(), candidates.end(), 0.0,
                         [](double sum, const Candidate& each) { return sum + each.mass; });
}

/// Cuts down to the fewest of the lowest ranks whose mass reaches `wanted`, in linear time.
void cut_at_mass(std::vector<Candidate>& candidates, double wanted) {
  const auto order = [](const Candidate& each) { return std::pair(each.rank, each.token); };
  auto first = candidates.begin();  // all before it stay, and fall short
  auto last = candidates.end();     // all from it on go
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::ranges::nth_element(first, middle, last, {}, order);
    if (const double mass = mass_of({first, middle}); mass >= wanted) {
      last = middle;
    } else {
      wanted -= mass;
      first = middle;
    }
  }
  candidates.erase(last, candidates.end());
}

/// The whole vocabulary's logits, with −∞ for the tokens that were dropped. A sampler skims them for those that it
/// needs.
class Logits {
 public:
  Logits(std::span<const float> raw, std::span<const ops::Scored> biases) : values_(raw.begin(), raw.end()) {
    for (const auto& [token, bias] : biases) values_[token] += bias;
  }

  [[nodiscard]] std::span<float> values() { return values_; }

  void penalise(const ops::Penalties& penalties, std::span<const Token> text) {
    const auto window = text.last(std::min<size_t>(text.size(), penalties.window));
    std::vector<int> counts(values_.size());
    for (const Token token : window) ++counts[token];
    for (const Token token : window) values_[token] = penalties.apply(values_[token], std::exchange(counts[token], 0));
  }

  void temper(float temperature) {
    if (temperature <= 0) return top_k(1);
    for (float& logit : values_) logit /= temperature;
  }

  void top_k(int count) {
    const std::vector<cpu::Ranked> kept = cpu::highest(values_, count);
    std::ranges::fill(values_, -INFINITY);
    for (const auto& [logit, token] : kept) values_[token] = logit;
  }

  void top_n_sigma(float deviations) {
    if (!find_best()) return;
    double count = 0;
    double sum = 0;
    double squares = 0;
    for_each_above(-INFINITY, [&](Token, double logit) {
      ++count;
      sum += logit - best_;
      squares += (logit - best_) * (logit - best_);
    });
    const double variance = std::max(squares / count - (sum / count) * (sum / count), 0.0);
    drop_below(static_cast<float>(best_ - deviations * std::sqrt(variance)));
  }

  void typical(float share) {
    if (!find_best()) return;
    double total = 0;
    double weighted = 0;
    for_each_above(std::nextafter(best_ - kWeightless, -INFINITY), [&](Token, float logit) {
      const double mass = std::exp(logit - best_);
      total += mass;
      weighted += mass * logit;
    });
    // A token's surprise less the entropy is the expected logit less its own.
    const double expected = weighted / total;
    const auto mirrored_best = static_cast<float>(2 * expected - best_);
    std::vector<Candidate> candidates = candidates_from(std::min(floor_for(share, total), mirrored_best));
    for (Candidate& each : candidates) each.rank = static_cast<float>(std::abs(expected - each.logit));
    cut_at_mass(candidates, std::nextafter(share * total, INFINITY));
    keep_only(candidates);
  }

  void top_p(float share) {
    if (!find_best()) return;
    const double total = cpu::whole_mass(values_, best_);
    std::vector<Candidate> candidates = candidates_from(floor_for(share, total));
    cut_at_mass(candidates, share * total);
    keep_only(candidates);
  }

  void min_p(float share) {
    if (find_best()) drop_below(best_ + std::log(share));
  }

  void exclude_top_choices(float threshold) {
    if (!find_best()) return;
    const double least_mass = threshold * cpu::whole_mass(values_, best_);
    const std::vector<Candidate> choices = candidates_from(best_ + static_cast<float>(std::log(least_mass)));
    if (choices.empty()) return;
    const Candidate last = std::ranges::max(choices, {}, [](const Candidate& c) { return std::pair(c.rank, c.token); });
    for (const Candidate& each : choices) values_[each.token] = -INFINITY;
    values_[last.token] = last.logit;
  }

 private:
  /// False if there is no softmax. The draw then takes the first token anyway.
  bool find_best() {
    best_ = cpu::highest(values_, 1).front().score;
    return std::isfinite(best_);
  }

  /// A logit from which on the tokens surely have more than `share` of the `total` mass.
  [[nodiscard]] float floor_for(float share, double total) const {
    return best_ + static_cast<float>(std::log((1 - share) * total / static_cast<double>(2 * values_.size())));
  }

  template <class Visit>
  void for_each_above(float floor, Visit visit) const {
    const auto find_above = cpu::simd::kernels().find_above;
    const int size = static_cast<int>(values_.size());
    for (Token token = 0; token < size; ++token) {
      if (!(values_[token] > floor)) token = find_above(values_.data(), token, size, floor);
      if (token < size) visit(token, values_[token]);
    }
  }

  /// Those that are left and reach `floor`, ranked by logit.
  [[nodiscard]] std::vector<Candidate> candidates_from(float floor) const {
    std::vector<Candidate> found;
    for_each_above(std::nextafter(floor, -INFINITY),
                   [&](Token token, float logit) { found.push_back({token, logit, -logit, std::exp(logit - best_)}); });
    return found;
  }

  void keep_only(std::span<const Candidate> kept) {
    std::ranges::fill(values_, -INFINITY);
    for (const Candidate& each : kept) values_[each.token] = each.logit;
  }

  void drop_below(float floor) { keep_only(candidates_from(floor)); }

  std::vector<float> values_;
  float best_ = 0;
};

/// Takes from the end of `order` what the device's sampler does too, and returns the settings that make it do so.
ops::Sampling split_off_usual_ending(std::vector<SamplerKind>& order, const ops::Sampling& sampling) {
  const auto take = [&](SamplerKind kind) {
    const bool is_last = !order.empty() && order.back() == kind;
    if (is_last) order.pop_back();
    return is_last;
  };
  ops::Sampling ending{.temperature = 1, .seed = sampling.seed};
  if (take(SamplerKind::temperature)) ending.temperature = sampling.temperature;
  if (take(SamplerKind::min_p)) ending.min_p = sampling.min_p;
  if (take(SamplerKind::top_p)) ending.top_p = sampling.top_p;
  if (take(SamplerKind::top_k)) ending.top_k = sampling.top_k;
  return ending;
}

}  // namespace

bool HostChain::is_active(SamplerKind kind, const ops::Sampling& sampling) const {
  switch (kind) {
    case SamplerKind::penalties: return !sampling.penalties.are_neutral();
    case SamplerKind::dry: return !dry.is_neutral();
    case SamplerKind::top_n_sigma: return top_n_sigma > 0;
    case SamplerKind::top_k: return sampling.top_k > 0;
    case SamplerKind::typical: return typical_p < 1;
    case SamplerKind::top_p: return sampling.top_p < 1;
    case SamplerKind::min_p: return sampling.min_p > 0;
    case SamplerKind::xtc: return xtc_probability > 0 && xtc_threshold <= 0.5F;  // two tokens must reach it
    case SamplerKind::temperature: break;
  }
  return sampling.temperature != 1;
}

Token sample_on_host(const HostChain& chain, const ops::Sampling& sampling, std::span<const ops::Scored> biases,
                     std::span<const Token> text, std::span<const float> logits) {
  const int position = static_cast<int>(text.size());
  std::vector<SamplerKind> order = chain.order;
  std::erase_if(order, [&](SamplerKind kind) { return !chain.is_active(kind, sampling); });
  const ops::Sampling ending = split_off_usual_ending(order, sampling);

  Logits left(logits, biases);
  for (const SamplerKind kind : order) {
    switch (kind) {
      case SamplerKind::penalties: left.penalise(sampling.penalties, text); break;
      case SamplerKind::dry: chain.dry.apply(text, left.values()); break;
      case SamplerKind::top_n_sigma: left.top_n_sigma(chain.top_n_sigma); break;
      case SamplerKind::top_k: left.top_k(sampling.top_k); break;
      case SamplerKind::typical: left.typical(chain.typical_p); break;
      case SamplerKind::top_p: left.top_p(sampling.top_p); break;
      case SamplerKind::min_p: left.min_p(sampling.min_p); break;
      case SamplerKind::xtc:
        if (ops::uniform_draw(sampling.seed, position, kCoin) < chain.xtc_probability) {
          left.exclude_top_choices(chain.xtc_threshold);
        }
        break;
      case SamplerKind::temperature: left.temper(sampling.temperature); break;
    }
  }
  return cpu::pick_token(ending, left.values(), position);
}

}  // namespace headway::engine
