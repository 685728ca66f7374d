#include "chat/output_decoder.h"

#include <algorithm>

namespace headway::chat {

OutputDecoder::OutputDecoder(const Codec& codec, std::vector<std::string> stops, AnswerFormat format)
    : codec_(codec), stops_(std::move(stops)), answer_(std::move(format)) {}

Delta OutputDecoder::push(Token token) {
  Delta delta{.tokens = {token}};
  met_end_token_ = std::ranges::count(codec_.end_tokens(), token) > 0;
  if (answer_.is_reasoning()) ++reasoning_tokens_;
  if (!met_end_token_) answer_.push(stops_.push(characters_.push(codec_.output_bytes(token))), delta);
  return delta;
}

Odds OutputDecoder::odds_of(const engine::Pick& pick) const {
  const text::Tokenizer& tokenizer = codec_.tokenizer();
  Odds odds{{pick.token, codec_.output_bytes(pick.token), pick.log_probability}};
  for (const auto& [token, log_probability] : pick.likeliest) {
    odds.likeliest.push_back({token, token < tokenizer.size() ? tokenizer.bytes(token) : "", log_probability});
  }
  return odds;
}

Delta OutputDecoder::finish() {
  Delta delta;
  if (!stops_.match()) answer_.push(stops_.push(characters_.finish()), delta);
  answer_.push(stops_.finish(), delta);
  const auto by_token = met_end_token_ ? FinishReason::end_of_text : FinishReason::token_limit;
  answer_.finish(stops_.match() ? FinishReason::stop_string : by_token, delta);
  return delta;
}

std::optional<FinishReason> OutputDecoder::own_ending() const {
  if (!stops_.match() && !met_end_token_ && !answer_.is_full()) return std::nullopt;
  if (answer_.has_calls()) return FinishReason::tool_calls;
  return stops_.match() ? FinishReason::stop_string : FinishReason::end_of_text;
}

std::string OutputDecoder::stop_string() const {
  return own_ending() == FinishReason::stop_string ? stops_.match()->stop : "";
}

}  // namespace headway::chat
