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
  std::array<std::vector<std::string_view>, 256> by_first_byte;
  for (const std::string& text : texts) {
    if (!text.empty()) by_first_byte[static_cast<unsigned char>(text.front())].push_back(text);
  }

  std::map<std::string_view, std::vector<Token>> tails;
  const auto sequence_of = [&](Token head, std::string_view rest) {
    const auto [tail, is_new] = tails.try_emplace(rest);
    if (is_new) tail->second = tokenizer.encode(rest, text::ControlTokens::as_text);
    std::vector sequence{head};
    sequence.insert(sequence.end(), tail->second.begin(), tail->second.end());
    return sequence;
  };

  std::set<std::vector<Token>> found;
  for (Token token = 0; token < tokenizer.size(); ++token) {
    for (std::string_view bytes = tokenizer.bytes(token); !bytes.empty(); bytes.remove_prefix(1)) {
      for (const std::string_view text : by_first_byte[static_cast<unsigned char>(bytes.front())]) {
        const size_t shared = std::min(bytes.size(), text.size());
        if (bytes.starts_with(text.substr(0, shared))) found.insert(sequence_of(token, text.substr(shared)));
      }
    }
  }
  return {found.begin(), found.end()};
}

}  // namespace headway::chat
