#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/index_table.h"
#include "text/vocabulary.h"

namespace headway::text {

/// Appends the bytes that `spelling`, in GPT-2's printable alphabet, stands for. Other characters stand for themselves.
void append_spelled_bytes(std::string_view spelling, std::string& out);

/// Appends `text` with a space for each U+2581.
void append_with_spaces(std::string_view text, std::string& out);

/// From tokens to their bytes and back.
class TokenTable {
 public:
  explicit TokenTable(const Vocabulary& vocabulary);

  int size() const { return static_cast<int>(types_.size()); }
  TokenType type(Token token) const { return types_[token]; }
  std::string_view bytes(Token token) const {
    return std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }

  /// Finds only what merges may produce, so never a control token, nor a byte that characters fall back to.
  std::optional<Token> find(std::string_view bytes) const;
  /// The token for a byte that is not merged.
  std::optional<Token> byte_token(unsigned char byte) const { return byte_tokens_[byte]; }

  Alphabet alphabet() const { return alphabet_; }
  /// Appends the bytes of a spelling in the alphabet.
  void append_spelled(std::string_view spelling, std::string& out) const;

 private:
  Alphabet alphabet_;
  std::array<std::optional<Token>, 256> byte_tokens_;
  std::vector<TokenType> types_;
  std::string bytes_;           // of all tokens, end to end
  std::vector<size_t> starts_;  // [size() + 1]
  IndexTable index_;
};

}  // namespace headway::text
