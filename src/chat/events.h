#pragma once

// What a request gives back, whatever the API it came through: any number of Deltas, then one Finish or Failure.

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/token.h"
#include "engine/request.h"

namespace headway::chat {

struct Candidate {
  Token token = 0;
  std::string_view bytes;  // the tokenizer's; they may begin or end inside a character
  float log_probability = 0;
};

/// A generated token, and the likeliest in its place. A control token has its spelling only among the latter.
struct Odds {
  Candidate chosen;
  std::vector<Candidate> likeliest;
};

/// More output: one token and the text that it released, or, last of all, text that was still held back.
struct Delta {
  std::vector<Token> tokens;
  std::string reasoning;
  std::string content;
  std::vector<Odds> odds;  // of each token, if the request asks

  [[nodiscard]] bool has_text() const { return !reasoning.empty() || !content.empty(); }

  Delta& operator+=(const Delta& next) {
    tokens.insert(tokens.end(), next.tokens.begin(), next.tokens.end());
    reasoning += next.reasoning;
    content += next.content;
    odds.insert(odds.end(), next.odds.begin(), next.odds.end());
    return *this;
  }
};

enum class FinishReason : std::uint8_t { end_of_text, stop_string, token_limit, context_full };

struct Finish {
  FinishReason reason = FinishReason::end_of_text;
  std::string stop_string;
  engine::Outcome outcome;

  [[nodiscard]] int prompt_tokens() const { return outcome.reused_tokens + outcome.computed_tokens; }
  [[nodiscard]] bool cut_short() const {
    return reason == FinishReason::token_limit || reason == FinishReason::context_full;
  }
};

struct Failure {
  std::string message;
};

using Event = std::variant<Delta, Finish, Failure>;

}  // namespace headway::chat
