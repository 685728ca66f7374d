#include "chat/sampling_tokens.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "engine/request.h"

namespace headway::chat {
namespace {

using engine::InvalidRequest;

// All the biases of one token together stay finite.
constexpr double kLargestBias = 1e30;

/// Throws TooManyTokens past `limit`.
std::vector<Token> tokens_of(const Bias& bias, const text::Tokenizer& tokenizer, size_t limit) {
  if (const auto* text = std::get_if<std::string>(&bias.target)) {
    return tokenizer.encode(*text, text::ControlTokens::as_text, limit);
  }
  const Token token = std::get<Token>(bias.target);
  if (token < 0 || token >= tokenizer.size()) {
    fail<InvalidRequest>("'logit_bias' names token {}, but the ids run from 0 to {}", token, tokenizer.size() - 1);
  }
  return {token};
}

float amount_of(const Bias& bias) {
  if (bias.amount < -kLargestBias) return -INFINITY;
  if (bias.amount <= kLargestBias) return static_cast<float>(bias.amount);
  fail<InvalidRequest>("'logit_bias' may add at most {}, not {}", kLargestBias, bias.amount);
}

using TextsByFirstByte = std::array<std::vector<std::string_view>, 256>;

/// What is still to come of each text that starts within `bytes`: nothing, if it ends there too.
std::set<std::string_view> rests_after(std::string_view bytes, const TextsByFirstByte& texts) {
  std::set<std::string_view> rests;
  for (; !bytes.empty(); bytes.remove_prefix(1)) {
    for (const std::string_view text : texts[static_cast<unsigned char>(bytes.front())]) {
      const size_t shared = std::min(bytes.size(), text.size());
      if (std::ranges::equal(bytes.substr(0, shared), text.substr(0, shared))) rests.insert(text.substr(shared));
    }
  }
  return rests;
}

}  // namespace

std::vector<ops::Scored> biases_of(const SamplingChoice& choice, const Codec& codec) {
  std::vector<ops::Scored> biases;
  try {
    for (const Bias& bias : choice.logit_bias.value_or(std::vector<Bias>{})) {
      const size_t room = kMaxBiasedTokens - std::min(kMaxBiasedTokens, biases.size());
      for (const Token token : tokens_of(bias, codec.tokenizer(), room)) biases.push_back({token, amount_of(bias)});
    }
  } catch (const text::TooManyTokens&) {
    fail<InvalidRequest>("'logit_bias' names more than {} tokens", kMaxBiasedTokens);
  }
  if (choice.ignore_eos.value_or(false)) {
    for (const Token token : codec.end_tokens()) biases.push_back({token, -INFINITY});
  }
  return biases;
}

std::vector<std::vector<Token>> breaker_tokens(std::span<const std::string> texts, const text::Tokenizer& tokenizer) {
  TextsByFirstByte by_first_byte;
  for (const std::string_view text : std::set<std::string_view>(texts.begin(), texts.end())) {
    if (!text.empty()) by_first_byte[static_cast<unsigned char>(text.front())].push_back(text);
  }

  std::map<std::string_view, std::vector<Token>> tails;
  std::vector<std::vector<Token>> found;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    for (const std::string_view rest : rests_after(tokenizer.bytes(token), by_first_byte)) {
      const auto [tail, is_new] = tails.try_emplace(rest);
      if (is_new) tail->second = tokenizer.encode(rest, text::ControlTokens::as_text);
      std::ranges::copy(tail->second, std::back_inserter(found.emplace_back(1, token)));
    }
    if (found.size() > kMaxBreakerSpellings) {
      fail<InvalidRequest>("'dry_sequence_breakers' can be written in over {} ways; use fewer", kMaxBreakerSpellings);
    }
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace headway::chat
