#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "text/jinja/arguments.h"
#include "text/jinja/value.h"

namespace headway::text::jinja {

/// A filter or a method.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);
using Builtins = std::unordered_map<std::string_view, Builtin>;

/// `value | name(arguments)`.
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
/// The filters that work on the items of a list or dict.
const Builtins& sequence_filters();

/// `value is name(arguments)`.
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

/// The method `name` of a string or dict, bound to it.
std::optional<Value> find_method(const Value& self, const Value& name);

/// The functions that any template may call. Those that make namespaces put them in `namespaces`.
Dict global_functions(std::deque<Namespace>& namespaces);

}  // namespace headway::text::jinja
