#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/index_table.h"
#include "text/token_table.h"

namespace headway::text {

/// Byte-pair encoding of single words.
class Bpe {
 public:
  /// A merge of or into something that `tokens` cannot find never applies. Fails on one that is not "left right".
  Bpe(const TokenTable& tokens, std::span<const std::string> merges);

  /// Starts from the word's bytes and applies the best-ranked merge, leftmost first, until none is left:
  /// O(n log n). A byte that has no token is dropped, as in Hugging Face's tokenizers.
  void encode(std::string_view word, std::vector<Token>& out) const;

  /// `encode` gives at least this many tokens. It takes no memory, and one pass over the word.
  size_t fewest_tokens(std::string_view word) const;

 private:
  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  std::optional<int> find_rank(Token left, Token right) const;

  std::array<std::optional<Token>, 256> byte_tokens_;
  std::array<size_t, 256> longest_token_with_{};  // by byte
  std::vector<Merge> merges_;                     // by rank
  IndexTable ranks_;
};

}  // namespace headway::text
