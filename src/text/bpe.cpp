#include "text/bpe.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <queue>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace headway::text {
namespace {

constexpr size_t kLongestCharacter = 4;

unsigned char byte_at(std::string_view text, size_t at) { return text[at]; }

std::uint64_t hash_pair(Token left, Token right) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const std::uint64_t product = (static_cast<std::uint64_t>(left) << 24 ^ right) * kGoldenRatio;
  return (product ^ product >> 32) * kGoldenRatio;
}

/// A link of the list that a word is while it is merged.
struct Symbol {
  std::optional<Token> token;  // absent once merged into the symbol before
  int previous;
  int next;
};

}  // namespace

Bpe::Bpe(const TokenTable& tokens, std::span<const std::string> merges) : tokens_(tokens), ranks_(merges.size()) {
  for (size_t byte = 0; byte < longest_token_with_.size(); ++byte) {
    longest_token_with_[byte] = tokens.alphabet() == Alphabet::characters && byte >= 0x80 ? kLongestCharacter : 1;
  }
  merges_.reserve(merges.size());
  std::string joined;
  for (const std::string_view merge : merges) {
    const size_t space = merge.find(' ');
    if (space == std::string_view::npos) fail("the merge '{}' is not two tokens with a space between them", merge);
    joined.clear();
    tokens.append_spelled(merge.substr(0, space), joined);
    const size_t cut = joined.size();
    tokens.append_spelled(merge.substr(space + 1), joined);

    const auto left = tokens.find(std::string_view(joined).substr(0, cut));
    const auto right = tokens.find(std::string_view(joined).substr(cut));
    const auto result = tokens.find(joined);
    if (cut == 0 || cut == joined.size() || !left || !right || !result || find_rank(*left, *right)) continue;
    ranks_.insert(hash_pair(*left, *right), static_cast<int>(merges_.size()));
    merges_.push_back({*left, *right, *result});
    joined_[byte_at(joined, cut - 1)].set(byte_at(joined, cut));
    for (const unsigned char byte : joined)
      longest_token_with_[byte] = std::max(longest_token_with_[byte], joined.size());
  }
}

std::optional<int> Bpe::find_rank(Token left, Token right) const {
  return ranks_.find(hash_pair(left, right),
                     [&](int rank) { return merges_[rank].left == left && merges_[rank].right == right; });
}

size_t Bpe::fewest_tokens(std::string_view word) const {
  double tokens = 0;
  for (const unsigned char byte : word) {
    if (tokens_.byte_token(byte)) tokens += 1 / static_cast<double>(longest_token_with_[byte]);
  }
  return static_cast<size_t>(tokens);
}

size_t Bpe::first_word_size(std::string_view text) const {
  const auto continues_character = [&](size_t at) { return (byte_at(text, at) & 0xc0) == 0x80; };
  size_t size = 1;
  while (size < text.size() && (continues_character(size) || joined_[byte_at(text, size - 1)][byte_at(text, size)]))
    ++size;
  return size;
}

void Bpe::encode(std::string_view word, std::vector<Token>& out) const {
  std::vector<Symbol> symbols;
  symbols.reserve(word.size() + 1);
  int end = 0;
  const auto add = [&](std::optional<Token> token) {
    if (!token) return;
    symbols.push_back({token, end - 1, end + 1});
    ++end;
  };
  for (std::string_view rest = word; !rest.empty();) {
    const size_t size = tokens_.alphabet() == Alphabet::characters ? first_character(rest).bytes.size() : 1;
    if (const auto whole = size > 1 ? tokens_.find(rest.substr(0, size)) : std::nullopt) {
      add(whole);
    } else {
      for (const unsigned char byte : rest.substr(0, size)) add(tokens_.byte_token(byte));
    }
    rest.remove_prefix(size);
  }
  symbols.push_back({std::nullopt, end - 1, end});  // a sentinel, which stands both before and after the word
  symbols.front().previous = end;

  using Candidate = std::pair<int, int>;  // the merge's rank, and where its left symbol is
  std::vector<Candidate> storage;
  storage.reserve(word.size());
  std::priority_queue candidates(std::greater{}, std::move(storage));
  const auto consider = [&](int at) {
    const auto left = symbols[at].token;
    const auto right = symbols[symbols[at].next].token;
    if (!left || !right) return;
    if (const auto rank = find_rank(*left, *right)) candidates.emplace(*rank, at);
  };

  for (int at = 0; at < end; ++at) consider(at);
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    Symbol& left = symbols[at];
    Symbol& right = symbols[left.next];
    if (left.token != merges_[rank].left || right.token != merges_[rank].right) continue;  // overtaken by another
    left.token = merges_[rank].result;
    right.token.reset();
    left.next = right.next;
    symbols[left.next].previous = at;
    consider(left.previous);
    consider(at);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.token) out.push_back(*symbol.token);
  }
}

}  // namespace headway::text
