#pragma once

#include <string>
#include <string_view>

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// Appends Python's `str(value)`, which for an undefined value is nothing.
void print(const Value& value, std::string& out);
std::string to_string(const Value& value);

/// Python's `format % arguments`, for `%s`, `%d` and `%%`.
std::string format_percent(std::string_view format, const Value& arguments);
/// Python's `format.format(...)`, for `{}`, `{0}` and `{name}`.
std::string format_braces(std::string_view format, const Arguments& arguments);

}  // namespace headway::text::jinja
