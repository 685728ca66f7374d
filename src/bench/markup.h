#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace headway::bench {

/// `text` as the content of an HTML or SVG element, or as the value of an attribute.
inline std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  std::string safe;
  for (const char c : text) {
    safe += kSpecial.find(c) == std::string_view::npos ? std::string(1, c) : fmt::format("&#{};", static_cast<int>(c));
  }
  return safe;
}

}  // namespace headway::bench
