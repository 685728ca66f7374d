#include "engine/host_sampler_dry.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

namespace headway::engine {
namespace {

using Breakers = std::span<const std::vector<Token>>;

/// For each shift from 1 on, how many of the text's last tokens equal those that lie so much earlier. This is the Z
/// algorithm, from the end.
std::vector<int> repeat_lengths(std::span<const Token> text) {
  const int size = static_cast<int>(text.size());
  const auto back = text.rbegin();
  std::vector<int> lengths(size);
  int widest = 0;  // the shift whose match reaches furthest
  for (int shift = 1; shift < size; ++shift) {
    const int known = widest + lengths[widest] - shift;
    int length = known > 0 ? std::min(known, lengths[shift - widest]) : 0;
    while (shift + length < size && back[length] == back[shift + length]) ++length;
    lengths[shift] = length;
    if (length > known) widest = shift;
  }
  return lengths;
}

/// The length of the longest breaker that `text` starts with, or 0.
size_t leading_breaker(Breakers breakers, std::span<const Token> text) {
  size_t longest = 0;
  for (size_t depth = 0; depth < text.size() && !breakers.empty(); ++depth) {
    const auto token_there = [depth](const std::vector<Token>& each) { return depth < each.size() ? each[depth] : -1; };
    breakers = std::ranges::equal_range(breakers, text[depth], {}, token_there);
    if (!breakers.empty() && breakers.front().size() == depth + 1) longest = depth + 1;
  }
  return longest;
}

int tokens_after_last_breaker(Breakers breakers, std::span<const Token> text) {
  for (size_t count = 1; count <= text.size(); ++count) {
    if (const size_t length = leading_breaker(breakers, text.last(count))) return static_cast<int>(count - length);
  }
  return static_cast<int>(text.size());
}

}  // namespace

void Dry::apply(std::span<const Token> text, std::span<float> logits) const {
  text = text.last(std::min<size_t>(text.size(), window));
  if (text.empty()) return;
  const std::vector<int> lengths = repeat_lengths(text);
  // A breaker that starts further back cuts no repeat short.
  const size_t reach = std::min<size_t>(text.size(), std::ranges::max(lengths) + kMaxBreakerTokens);
  const int limit = tokens_after_last_breaker(breakers, text.last(reach));

  std::unordered_map<Token, int> longest;
  for (size_t shift = 1; shift < text.size(); ++shift) {
    const int length = std::min(lengths[shift], limit);
    if (length < allowed_length) continue;
    int& known = longest[text[text.size() - shift]];
    known = std::max(known, length);
  }
  for (const auto& [token, length] : longest) {
    if (leading_breaker(breakers, {&token, 1}) > 0) continue;
    const double penalty = multiplier * std::pow(static_cast<double>(base), length - allowed_length);
    logits[token] -= static_cast<float>(std::min<double>(penalty, std::numeric_limits<float>::max()));
  }
}

}  // namespace headway::engine
