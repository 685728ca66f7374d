#include "text/jinja/string_literal.h"

#include <charconv>
#include <cstdint>

#include "text/unicode.h"

namespace headway::text::jinja {
namespace {

/// Takes a character given by `fewest` to `most` digits.
std::optional<std::string> take_code(std::string_view& text, size_t fewest, size_t most, int base) {
  const std::string_view digits = text.substr(0, most);
  std::uint32_t code = 0;
  const size_t used = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr - digits.data();
  text.remove_prefix(used);
  const bool is_character = code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return used >= fewest && is_character ? std::optional(to_utf8(code)) : std::nullopt;
}

/// Takes what follows a backslash.
std::optional<std::string> take_escape(std::string_view& text) {
  constexpr std::string_view kLetters = "abfnrtv\\'\"";
  constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
  if (text.empty()) return std::nullopt;
  const char letter = text.front();
  if (letter >= '0' && letter <= '7') return take_code(text, 1, 3, 8);
  text.remove_prefix(1);
  if (const size_t at = kLetters.find(letter); at != std::string_view::npos) return std::string(1, kMeanings[at]);
  switch (letter) {
    case '\n': return "";
    case 'x': return take_code(text, 2, 2, 16);
    case 'u': return take_code(text, 4, 4, 16);
    case 'U': return take_code(text, 8, 8, 16);
    case 'N': return std::nullopt;  // characters by name are not supported
    default: return std::string{'\\', letter};
  }
}

}  // namespace

std::optional<std::string> resolve_escapes(std::string_view literal) {
  std::string text;
  for (size_t at = literal.find('\\'); at != std::string_view::npos; at = literal.find('\\')) {
    text += literal.substr(0, at);
    literal.remove_prefix(at + 1);
    const auto meaning = take_escape(literal);
    if (!meaning) return std::nullopt;
    text += *meaning;
  }
  return text.append(literal);
}

}  // namespace headway::text::jinja
