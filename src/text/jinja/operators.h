#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace headway::text::jinja {

using Operator = Value (*)(const Value& left, const Value& right);

/// `symbol` is as a template spells it: "+", "//", "<=", "not in" and so on. Null if there is no such operator.
Operator find_operator(std::string_view symbol);

Value add(const Value& left, const Value& right);
Value modulo(const Value& left, const Value& right);
Value negate(const Value& number);
bool is_less(const Value& left, const Value& right);

}  // namespace headway::text::jinja
