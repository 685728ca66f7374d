#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "cpu/simd/kernels.h"
#include "cpu/stages/ranking.h"
#include "cpu/stages/stages.h"

namespace headway::cpu {
namespace {

// The noise of the largest draw is 16.64, so a token further behind than this cannot win.
constexpr float kMaxNoise = 17;

/// Picks the token for one row. Work grows with the tokens that have a chance: the others are only skimmed.
class Sampler {
 public:
  Sampler(const ops::Sampling& settings, std::span<const float> logits, int position)
      : settings_(settings), logits_(logits), size_(static_cast<int>(logits.size())), position_(position) {}

  Token pick(Scratch& own) {
    const bool is_greedy = !(settings_.temperature > 0);
    std::vector<Ranked> kept = ranked(is_greedy ? 1 : std::max(settings_.top_k, 1));
    if (kept.empty()) return 0;  // everything is banned
    best_ = kept[0].score;
    if (is_greedy || !std::isfinite(best_)) return kept[0].index;

    floor_ = settings_.min_p > 0 ? best_ + std::log(settings_.min_p) : -INFINITY;
    winner_ = {score(kept[0], draw(kept[0])), kept[0].index};
    if (settings_.top_k > 0) {
      if (settings_.top_p < 1) cut(kept, settings_.top_p * mass_of(kept));
    } else if (settings_.top_p < 1) {
      const double wanted = settings_.top_p * whole_mass(own);
      for (int count = 1; !cut(kept, wanted) && count < size_ && kept.back().score >= floor_;) {
        count *= 16;
        kept = ranked(count);
      }
    } else {
      challenge_with_all();
    }
    for (const Ranked& token : kept) challenge(token);
    return winner_.index;
  }

 private:
  [[nodiscard]] std::span<const Token> banned() const {
    return std::span(settings_.banned).first(settings_.banned_count);
  }
  [[nodiscard]] bool is_banned(Token token) const { return std::ranges::find(banned(), token) != banned().end(); }

  [[nodiscard]] std::vector<Ranked> ranked(int count) const {
    count = std::min(count, size_);
    std::vector<Ranked> tokens = highest(logits_, count + settings_.banned_count);
    std::erase_if(tokens, [&](const Ranked& token) { return is_banned(token.index); });
    tokens.resize(std::min<size_t>(tokens.size(), count));
    return tokens;
  }

  [[nodiscard]] double mass_of(std::span<const Ranked> tokens) const {
    double mass = 0;
    for (const Ranked& token : tokens) mass += std::exp(token.score - best_);
    return mass;
  }

  /// The mass of all tokens that are not banned.
  [[nodiscard]] double whole_mass(Scratch& own) const {
    // The kernel adds in floats, which over a whole vocabulary would lose the small terms.
    constexpr int kStretch = 2048;
    auto* allowed = own.take<float>(kStretch);
    double mass = 0;
    for (int first = 0; first < size_; first += kStretch) {
      const int count = std::min(kStretch, size_ - first);
      std::copy_n(&logits_[first], count, allowed);
      for (const Token token : banned()) {
        if (token >= first && token < first + count) allowed[token - first] = -INFINITY;
      }
      mass += simd::kernels().sum_exp(allowed, best_, count);
    }
    return mass;
  }

  /// Keeps the fewest tokens whose mass reaches `wanted`. False if all of them fall short.
  bool cut(std::vector<Ranked>& tokens, double wanted) const {
    double mass = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      mass += mass_of({&tokens[i], 1});
      if (mass >= wanted) {
        tokens.resize(i + 1);
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] float draw(const Ranked& token) const {
    return ops::uniform_draw(settings_.seed, position_, token.index);
  }
  [[nodiscard]] float lag(const Ranked& token) const { return (best_ - token.score) / settings_.temperature; }
  [[nodiscard]] float score(const Ranked& token, float uniform) const {
    return -lag(token) - std::log(-std::log(uniform));
  }

  void challenge(const Ranked& token) {
    if (token.score < floor_) return;
    const float own = score(token, draw(token));
    if (own > winner_.score) winner_ = {own, token.index};
  }

  void challenge_with_all() {
    // Most draws are too small to make up for the token's lag, which shows without a logarithm: the noise is less than
    // −ln(1 − draw), and so than ln 2 for each halving of 1 − draw.
    const auto can_win = [&](const Ranked& token) {
      const int halvings = 127 - static_cast<int>(std::bit_cast<std::uint32_t>(1 - draw(token)) >> 23);
      return 0.7F * static_cast<float>(halvings) - lag(token) > winner_.score;
    };
    const float hopeless = best_ - settings_.temperature * (kMaxNoise - winner_.score);
    const float floor = std::nextafter(std::max(floor_, hopeless), -INFINITY);
    const auto find_above = simd::kernels().find_above;
    for (int index = 0; index < size_; ++index) {
      if (!(logits_[index] > floor)) index = find_above(logits_.data(), index, size_, floor);
      if (index == size_) break;
      const Ranked token{logits_[index], index};
      if (can_win(token) && !is_banned(index)) challenge(token);
    }
  }

  const ops::Sampling& settings_;
  std::span<const float> logits_;
  int size_;
  int position_;
  float best_ = 0;   // logit
  float floor_ = 0;  // the lowest logit that min_p keeps
  Ranked winner_{};  // with its noise
};

}  // namespace

void execute(const ops::Sample& op, const Context& context) {
  const ops::Step& step = *context.batch.step;
  const int rows = context.batch.rows;
  const size_t vocabulary = op.vocabulary;
  context.pool.for_each(rows, [&](int row, Scratch& own) {
    const int next_position = step.position + step.rows - rows + row + 1;
    op.tokens[row] = Sampler(step.sampling, {row_of(op.logits, row, vocabulary), vocabulary}, next_position).pick(own);
  });
  std::copy_n(op.tokens, rows, op.mailbox->tokens);
  context.flags.raise(op.mailbox->flag, step.serial + (step.poisoned != 0 ? ops::kAborted : 0));
}

}  // namespace headway::cpu
