#pragma once

#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// Python's `format % arguments`, for `%s`, `%d` and `%%`.
std::string format_percent(std::string_view format, const Value& arguments);
/// Python's `format.format(...)`, for `{}`, `{0}` and `{name}`.
std::string format_braces(std::string_view format, const Arguments& arguments);

}  // namespace headway::text::jinja
