#include "hub/names.h"

#include <algorithm>
#include <cctype>
#include <ranges>

namespace headway::hub {
namespace {

template <class Test>
bool has_only_parts(std::string_view path, const Test& test) {
  return !path.empty() && std::ranges::all_of(std::views::split(path, '/'), [&](const auto& characters) {
    const std::string_view part(characters.begin(), characters.end());
    return !part.empty() && part != "." && part != ".." && std::ranges::all_of(part, test);
  });
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

bool is_repo_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  // In the cache, two dashes stand for the slash.
  return std::ranges::count(name, '/') == 1 && name.find("--") == std::string_view::npos && !name.starts_with('.') &&
         has_only_parts(name, is_allowed);
}

bool is_file_name(std::string_view name) {
  return has_only_parts(name, [](unsigned char c) { return std::iscntrl(c) == 0 && c != '\\'; });
}

bool is_commit(std::string_view text) { return is_hex(text, 40); }
bool is_sha256(std::string_view text) { return is_hex(text, 64); }

}  // namespace headway::hub
