#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "text/token_matcher.h"
#include "text/tokenizer.h"

namespace headway::chat {

/// Tells the control tokens that a template wrote from the same spellings in a user's text. That text goes into the
/// template shielded, with a mark inside each spelling, and `split` takes the marks out again.
class ControlSpellings {
 public:
  explicit ControlSpellings(const text::Tokenizer& tokenizer);

  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;

  [[nodiscard]] std::string shield(std::string_view text) const;
  /// Also keeps the tags round reasoning, calls and results as text, where they are tokens of another type.
  [[nodiscard]] std::string shield_with_tags(std::string_view text) const;

  /// The control tokens in `rendered`, and the plain text between them, as it was before shielding.
  [[nodiscard]] std::vector<Piece> split(std::string_view rendered) const;

 private:
  text::TokenMatcher matcher_;
  text::TokenMatcher tags_;
};

}  // namespace headway::chat
