#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// All of `text` must be the number, apart from white space around it.
std::optional<std::int64_t> parse_integer(std::string_view text);
std::optional<double> parse_float(std::string_view text);

/// Python's `int(number)`.
std::int64_t truncate(const Value& number);

}  // namespace headway::text::jinja
