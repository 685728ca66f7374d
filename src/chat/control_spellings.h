#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "chat/request.h"
#include "text/tokenizer.h"

namespace headway::chat {

/// Tells the control tokens that a template wrote from the same spellings in a user's text. That text goes into the
/// template shielded, with a mark inside each spelling, and `split` takes the marks out again.
class ControlSpellings {
 public:
  /// `tokenizer` must outlive this.
  explicit ControlSpellings(const text::Tokenizer& tokenizer);

  [[nodiscard]] std::optional<Token> find(std::string_view spelling) const;

  [[nodiscard]] std::string shield(std::string_view text) const;

  /// The control tokens in `rendered`, and the plain text between them, as it was before shielding.
  [[nodiscard]] std::vector<Piece> split(std::string_view rendered) const;

 private:
  /// The length of the longest spelling that `text` starts with, or 0.
  [[nodiscard]] size_t spelling_length(std::string_view text) const;

  std::unordered_map<std::string_view, Token> tokens_;
  std::set<size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
};

}  // namespace headway::chat
