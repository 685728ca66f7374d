#include "text/token_table.h"

#include <array>
#include <charconv>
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

unsigned char fallback_byte(std::string_view spelling) {
  unsigned char byte = 0;
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || !spelling.ends_with('>') ||
      std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) {
    fail("the byte token '{}' is not spelled like <0x0A>", spelling);
  }
  return byte;
}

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

void append_with_spaces(std::string_view text, std::string& out) {
  constexpr std::string_view kVisibleSpace = "\u2581";
  for (size_t at = text.find(kVisibleSpace); at != std::string_view::npos; at = text.find(kVisibleSpace)) {
    out.append(text.substr(0, at)).push_back(' ');
    text.remove_prefix(at + kVisibleSpace.size());
  }
  out += text;
}

TokenTable::TokenTable(const Vocabulary& vocabulary)
    : alphabet_(vocabulary.alphabet), types_(vocabulary.types), starts_{0}, index_(types_.size()) {
  if (vocabulary.tokens.size() != types_.size()) {
    fail("the vocabulary has {} tokens but {} token types", vocabulary.tokens.size(), types_.size());
  }
  for (Token token = 0; token < size(); ++token) {
    const std::string& spelling = vocabulary.tokens[token];
    const bool ordinary = type(token) == TokenType::normal || type(token) == TokenType::byte;
    const bool by_user = type(token) == TokenType::user_defined;
    const bool falls_back = alphabet_ == Alphabet::characters && type(token) == TokenType::byte;
    if (falls_back) {
      const unsigned char byte = fallback_byte(spelling);
      bytes_ += static_cast<char>(byte);
      byte_tokens_[byte] = token;
    } else if (ordinary || (by_user && alphabet_ == Alphabet::characters)) {
      append_spelled(spelling, bytes_);
    } else if (type(token) != TokenType::unused) {
      bytes_ += spelling;
    }
    starts_.push_back(bytes_.size());
    const bool mergeable = (ordinary && !falls_back) || by_user;
    if (mergeable && !find(bytes(token))) index_.insert(kHash(bytes(token)), token);
  }
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    if (const auto own = find(std::string(1, static_cast<char>(byte)))) byte_tokens_[byte] = own;
  }
}

void TokenTable::append_spelled(std::string_view spelling, std::string& out) const {
  (alphabet_ == Alphabet::bytes ? append_spelled_bytes : append_with_spaces)(spelling, out);
}

std::optional<Token> TokenTable::find(std::string_view bytes) const {
  return index_.find(kHash(bytes), [&](Token token) { return this->bytes(token) == bytes; });
}

}  // namespace headway::text
