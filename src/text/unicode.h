#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headway::text {

struct Character {
  std::optional<char32_t> code;  // absent for a byte that is not part of valid UTF-8
  std::string_view bytes;
};

/// `text` must not be empty.
Character first_character(std::string_view text);
Character last_character(std::string_view text);
/// Removes the first character from `text` and returns it.
Character take_character(std::string_view& text);

std::string to_utf8(char32_t code);
std::string_view valid_utf8_prefix(std::string_view text);

/// `text` must be valid UTF-8.
std::string to_nfc(std::string_view text);

}  // namespace headway::text
