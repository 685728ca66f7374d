#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/unicode.h"

// Python's string operations, on UTF-8. A byte that is not valid UTF-8 counts as a character.
namespace headway::text::jinja {

/// Appends to `out`, within the limit on the size of a text.
void append(std::string& out, std::string_view text);
std::string repeat(std::string_view text, std::int64_t count);

std::int64_t count_characters(std::string_view text);
/// In linear time; std::string_view::npos if `part` is not there.
size_t find_text(std::string_view text, std::string_view part);
/// A negative `count` sets no limit.
std::string replace_text(std::string_view text, std::string_view old, std::string_view replacement, std::int64_t count);
std::vector<std::string_view> split_lines(std::string_view text);

bool is_space(const Character& character);
/// Without `characters`, these strip white space.
std::string_view strip_left(std::string_view text, std::optional<std::string_view> characters = std::nullopt);
std::string_view strip_right(std::string_view text, std::optional<std::string_view> characters = std::nullopt);

std::string to_upper(std::string_view text);
std::string to_lower(std::string_view text);
std::string capitalize(std::string_view text);
/// Capitalizes each run of characters for which `in_word` holds.
std::string capitalize_words(std::string_view text, bool (*in_word)(const Character&));
bool is_cased(const Character& character);
bool is_printable(char32_t code);

std::string escape_html(std::string_view text);

}  // namespace headway::text::jinja
