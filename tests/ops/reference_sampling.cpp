#include <algorithm>
#include <cmath>
#include <limits>

#include "reference.h"
#include "tolerances.h"

namespace headway::op_test::reference {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Shortlist::Shortlist(std::span<const float> logits, const ops::Sampling& sampling) : sampling_(sampling) {
  for (Token token = 0; token < std::ssize(logits); ++token) {
    ranked_.push_back({token, std::isnan(logits[token]) ? -kInfinity : logits[token]});
  }
  const auto ranks_before = [](const Candidate& a, const Candidate& b) {
    return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
  };
  const int top_k = sampling.temperature <= 0 ? 1 : sampling.top_k;
  if (top_k > 0 && top_k < std::ssize(ranked_)) {
    std::ranges::nth_element(ranked_, ranked_.begin() + top_k, ranks_before);
    ranked_.resize(top_k);
  }
  std::ranges::sort(ranked_, ranks_before);
  surely_kept_ = count_kept(-tolerance::kSampling);
  ranked_.resize(count_kept(tolerance::kSampling));
}

/// How many pass top_p and min_p, if both are relaxed by `margin`.
size_t Shortlist::count_kept(double margin) const {
  const double best = ranked_[0].logit;
  double total = 0;
  for (const Candidate& candidate : ranked_) total += std::exp(candidate.logit - best);
  const double enough = sampling_.top_p < 1 ? sampling_.top_p + margin : kInfinity;
  const double lowest = best + std::log(sampling_.min_p) - margin;

  size_t count = 1;
  double covered = 1 / total;
  while (count < ranked_.size() && covered < enough &&
         (ranked_[count].logit >= lowest || ranked_[count].logit == best)) {
    covered += std::exp(ranked_[count++].logit - best) / total;
  }
  return count;
}

std::vector<Token> Shortlist::winners(int position) const {
  if (ranked_.size() == 1) return {ranked_[0].token};
  std::vector<double> scores;
  for (const auto& [token, logit] : ranked_) {
    const double draw = ops::uniform_draw(sampling_.seed, position, token);
    scores.push_back((logit - ranked_[0].logit) / sampling_.temperature - std::log(-std::log(draw)));
  }
  // A candidate must beat all that are surely kept, and all that rank before it.
  double to_beat = std::ranges::max(std::span(scores).first(surely_kept_));
  std::vector<Token> tokens;
  for (size_t rank = 0; rank < scores.size(); ++rank) {
    to_beat = std::max(to_beat, scores[rank]);
    if (scores[rank] >= to_beat - tolerance::kSampling) tokens.push_back(ranked_[rank].token);
  }
  return tokens;
}

}  // namespace headway::op_test::reference
