#pragma once

#include <string>

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// Appends Python's `str(value)`, which for an undefined value is nothing.
void print(const Value& value, std::string& out);
std::string to_string(const Value& value);

}  // namespace headway::text::jinja
