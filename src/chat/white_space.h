#pragma once

#include <algorithm>
#include <string_view>

namespace headway::chat {

inline constexpr std::string_view kSpace = " \t\r\n";

inline bool is_space(char byte) { return kSpace.find(byte) != std::string_view::npos; }

inline std::string_view without_leading(std::string_view characters, std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

inline std::string_view without_trailing(std::string_view characters, std::string_view text) {
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

}  // namespace headway::chat
