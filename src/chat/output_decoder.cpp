#include "chat/output_decoder.h"

#include <algorithm>

namespace headway::chat {

OutputDecoder::OutputDecoder(const Codec& codec, std::vector<std::string> stops, Section start, ThinkTags tags)
    : codec_(codec), stops_(std::move(stops)), sections_(start, tags) {}

Delta OutputDecoder::push(Token token) {
  Delta delta{.tokens = {token}};
  met_end_token_ = std::ranges::count(codec_.end_tokens(), token) > 0;
  if (!met_end_token_) sections_.push(stops_.push(characters_.push(codec_.output_bytes(token))), delta);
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
  if (!stops_.match()) sections_.push(stops_.push(characters_.finish()), delta);
  sections_.push(stops_.finish(), delta);
  sections_.finish(delta);
  return delta;
}

std::optional<FinishReason> OutputDecoder::own_ending() const {
  if (stops_.match()) return FinishReason::stop_string;
  if (met_end_token_) return FinishReason::end_of_text;
  return std::nullopt;
}

std::string OutputDecoder::stop_string() const {
  const auto& match = stops_.match();
  return match ? match->stop : "";
}

}  // namespace headway::chat
