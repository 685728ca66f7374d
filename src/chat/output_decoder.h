#pragma once

#include <optional>
#include <string>
#include <vector>

#include "chat/answer_parser.h"
#include "chat/codec.h"
#include "chat/events.h"
#include "chat/stop_matcher.h"
#include "chat/utf8_assembler.h"

namespace headway::chat {

/// Turns one request's tokens into text: bytes to characters, up to a stop string, split into its parts.
class OutputDecoder {
 public:
  /// `codec` must outlive this.
  OutputDecoder(const Codec& codec, std::vector<std::string> stops, AnswerFormat format);

  /// Not to be called once the output has ended itself.
  Delta push(Token token);
  [[nodiscard]] Odds odds_of(const engine::Pick& pick) const;
  /// Releases the text that was held back.
  Delta finish();

  /// Why the output ended itself, once it has. `finish` may yet find that it ended with calls.
  [[nodiscard]] std::optional<FinishReason> own_ending() const;
  /// Empty unless one ended the output.
  [[nodiscard]] std::string stop_string() const;
  [[nodiscard]] int reasoning_tokens() const { return reasoning_tokens_; }

 private:
  const Codec& codec_;
  Utf8Assembler characters_;
  StopMatcher stops_;
  AnswerParser answer_;
  int reasoning_tokens_ = 0;
  bool met_end_token_ = false;
};

}  // namespace headway::chat
