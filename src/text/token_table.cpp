#include "text/token_table.h"

#include <array>
#include <functional>

#include "base/error.h"
#include "text/unicode.h"

namespace headway::text {
namespace {

// GPT-2 spells a byte that is visible in Latin-1 as that character, and the others, in order, from U+0100 up.
constexpr char32_t kFirstStandIn = 0x100;
constexpr auto kInvisibleBytes = [] {
  std::array<char, 68> bytes{};
  size_t count = 0;
  for (int byte = 0; byte < 0x100; ++byte) {
    if (byte <= 0x20 || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad) bytes[count++] = static_cast<char>(byte);
  }
  return bytes;
}();

constexpr std::hash<std::string_view> kHash;

}  // namespace

void append_spelled_bytes(std::string_view spelling, std::string& out) {
  while (!spelling.empty()) {
    const auto [code, bytes] = take_character(spelling);
    if (!code || *code >= kFirstStandIn + kInvisibleBytes.size()) {
      out += bytes;
    } else {
      out += *code < kFirstStandIn ? static_cast<char>(*code) : kInvisibleBytes[*code - kFirstStandIn];
    }
  }
}

TokenTable::TokenTable(const Vocabulary& vocabulary) : types_(vocabulary.types), starts_{0}, index_(types_.size()) {
  if (vocabulary.tokens.size() != types_.size()) {
    fail("the vocabulary has {} tokens but {} token types", vocabulary.tokens.size(), types_.size());
  }
  for (Token token = 0; token < size(); ++token) {
    const std::string& spelling = vocabulary.tokens[token];
    const bool ordinary = type(token) == TokenType::normal || type(token) == TokenType::byte;
    if (ordinary) {
      append_spelled_bytes(spelling, bytes_);
    } else if (type(token) != TokenType::unused) {
      bytes_ += spelling;
    }
    starts_.push_back(bytes_.size());
    const bool mergeable = ordinary || type(token) == TokenType::user_defined;
    if (mergeable && !find(bytes(token))) index_.insert(kHash(bytes(token)), token);
  }
}

std::optional<Token> TokenTable::find(std::string_view bytes) const {
  return index_.find(kHash(bytes), [&](Token token) { return this->bytes(token) == bytes; });
}

}  // namespace headway::text
