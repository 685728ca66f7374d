#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "text/jinja/limits.h"

namespace headway::text::jinja {
namespace {

const utf8proc_property_t& properties(char32_t code) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
}

bool is_stripped(const Character& character, std::optional<std::string_view> characters) {
  spend_steps(1);
  return characters ? find_text(*characters, character.bytes) != std::string_view::npos : is_space(character);
}

std::string map_characters(std::string_view text, utf8proc_int32_t (*map)(utf8proc_int32_t)) {
  spend_steps(text.size());
  std::string out;
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    out += code ? to_utf8(map(static_cast<utf8proc_int32_t>(*code))) : std::string(bytes);
  }
  return out;
}

}  // namespace

void append(std::string& out, std::string_view text) {
  check_text_size(out.size() + text.size());
  spend_bytes(text.size());
  out += text;
}

std::string repeat(std::string_view text, std::int64_t count) {
  if (text.empty() || count <= 0) return {};
  check_text_size(text.size() * std::min<size_t>(count, kMaxTextBytes + 1));
  const size_t size = text.size() * count;
  std::string out(text);
  while (out.size() < size) out.append(out, 0, size - out.size());
  return out;
}

std::int64_t count_characters(std::string_view text) {
  spend_bytes(text.size());
  std::int64_t count = 0;
  for (; !text.empty(); take_character(text)) ++count;
  return count;
}

size_t find_text(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return std::string_view::npos;
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  spend_bytes(found != nullptr ? found - text.data() + part.size() : text.size());
  return found != nullptr ? found - text.data() : std::string_view::npos;
}

std::string replace_text(std::string_view text, std::string_view old, std::string_view replacement,
                         std::int64_t count) {
  std::string out;
  for (; count != 0; count -= static_cast<int>(count > 0)) {
    spend_steps(1);
    const size_t at = find_text(text, old);
    if (at == std::string_view::npos) break;
    append(out, text.substr(0, at));
    append(out, replacement);
    text.remove_prefix(at + old.size());
    if (!old.empty()) continue;
    if (text.empty()) break;
    append(out, take_character(text).bytes);  // the empty string is found between any two characters
  }
  append(out, text);
  return out;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  constexpr std::u32string_view kLineBreaks = U"\n\v\f\r\x1c\x1d\x1e\x85\u2028\u2029";
  spend_steps(text.size());
  std::vector<std::string_view> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t length = text.size() - rest.size();
    const char32_t code = take_character(rest).code.value_or(0);
    if (kLineBreaks.find(code) == std::u32string_view::npos) continue;
    if (code == '\r' && rest.starts_with('\n')) rest.remove_prefix(1);
    lines.push_back(text.substr(0, length));
    text = rest;
  }
  if (!text.empty()) lines.push_back(text);
  return lines;
}

bool is_space(const Character& character) {
  if (!character.code) return false;
  const auto& found = properties(*character.code);
  return found.category == UTF8PROC_CATEGORY_ZS || found.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         found.bidi_class == UTF8PROC_BIDI_CLASS_B || found.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

std::string_view strip_left(std::string_view text, std::optional<std::string_view> characters) {
  while (!text.empty() && is_stripped(first_character(text), characters)) take_character(text);
  return text;
}

std::string_view strip_right(std::string_view text, std::optional<std::string_view> characters) {
  while (!text.empty() && is_stripped(last_character(text), characters)) {
    text.remove_suffix(last_character(text).bytes.size());
  }
  return text;
}

std::string to_upper(std::string_view text) {
  return map_characters(replace_text(text, "ß", "SS", -1), utf8proc_toupper);
}

std::string to_lower(std::string_view text) { return map_characters(text, utf8proc_tolower); }

std::string capitalize(std::string_view text) {
  if (text.empty()) return {};
  const std::string first = map_characters(take_character(text).bytes, utf8proc_totitle);
  return first + to_lower(text);
}

std::string capitalize_words(std::string_view text, bool (*in_word)(const Character&)) {
  std::string out;
  for (bool inside = false; !text.empty();) {
    const Character character = take_character(text);
    out += inside ? to_lower(character.bytes) : capitalize(character.bytes);
    inside = in_word(character);
  }
  return out;
}

bool is_cased(const Character& character) {
  const auto category = properties(character.code.value_or(0)).category;
  return category == UTF8PROC_CATEGORY_LU || category == UTF8PROC_CATEGORY_LL || category == UTF8PROC_CATEGORY_LT;
}

bool is_printable(char32_t code) {
  // The categories run from letters to symbols, then separators and controls; unassigned comes first.
  const auto category = properties(code).category;
  return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

std::string escape_html(std::string_view text) {
  std::string out;
  for (const char byte : text) {
    switch (byte) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&#34;"; break;
      case '\'': out += "&#39;"; break;
      default: out += byte;
    }
  }
  return out;
}

}  // namespace headway::text::jinja
