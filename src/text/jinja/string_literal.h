#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headway::text::jinja {

/// The text that the inside of a Python string literal stands for; absent if an escape is malformed.
std::optional<std::string> resolve_escapes(std::string_view literal);

}  // namespace headway::text::jinja
