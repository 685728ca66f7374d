#pragma once

#include <bitset>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace headway::text {

/// Finds the spellings of added tokens, such as `<think>`, in text.
class TokenMatcher {
 public:
  struct Match {
    size_t begin;
    size_t end;
    Token token;
  };

  void add(std::string_view spelling, Token token);

  /// The leftmost match, and of those the longest.
  std::optional<Match> find(std::string_view text) const;

 private:
  struct Node {
    std::map<char, size_t> children;
    std::optional<Token> token;
  };

  std::optional<Match> longest_at(std::string_view text, size_t begin) const;

  std::vector<Node> trie_{Node{}};
  std::bitset<256> first_bytes_;
};

}  // namespace headway::text
