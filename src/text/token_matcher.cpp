#include "text/token_matcher.h"

namespace headway::text {

void TokenMatcher::add(std::string_view spelling, Token token) {
  if (spelling.empty()) return;
  first_bytes_.set(static_cast<unsigned char>(spelling.front()));
  size_t node = 0;
  for (const char byte : spelling) {
    node = trie_[node].children.try_emplace(byte, trie_.size()).first->second;
    if (node == trie_.size()) trie_.emplace_back();
  }
  if (!trie_[node].token) trie_[node].token = token;
}

std::optional<TokenMatcher::Match> TokenMatcher::find(std::string_view text) const {
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (!first_bytes_[static_cast<unsigned char>(text[begin])]) continue;
    if (const auto match = longest_at(text, begin)) return match;
  }
  return std::nullopt;
}

std::optional<TokenMatcher::Match> TokenMatcher::longest_at(std::string_view text, size_t begin) const {
  std::optional<Match> longest;
  const Node* node = &trie_.front();
  for (size_t at = begin; at < text.size(); ++at) {
    const auto child = node->children.find(text[at]);
    if (child == node->children.end()) break;
    node = &trie_[child->second];
    if (node->token) longest = Match{begin, at + 1, *node->token};
  }
  return longest;
}

}  // namespace headway::text
