#pragma once

#include <array>
#include <bitset>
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
  /// `tokens` must outlive this.
  Bpe(const TokenTable& tokens, std::span<const std::string> merges);

  /// Starts from the word's bytes or characters and applies the best-ranked merge, leftmost first, until none is left:
  /// O(n log n). A byte that has no token is dropped, as in Hugging Face's tokenizers.
  void encode(std::string_view word, std::vector<Token>& out) const;

  /// `encode` gives at least this many tokens. It takes no memory, and one pass over the word.
  size_t fewest_tokens(std::string_view word) const;

  /// The size of the shortest start of `text` that no merge can join to the rest. Such a start is a word, in text that
  /// has no other rule for them. `text` must be valid UTF-8, and not empty.
  size_t first_word_size(std::string_view text) const;

 private:
  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  std::optional<int> find_rank(Token left, Token right) const;

  const TokenTable& tokens_;
  std::array<std::bitset<256>, 256> joined_{};  // by the last byte of a merge's left side, then the first of its right
  std::array<size_t, 256> longest_token_with_{};  // by byte
  std::vector<Merge> merges_;                     // by rank
  IndexTable ranks_;
};

}  // namespace headway::text
