#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "text/jinja/value.h"

namespace headway::text::jinja {

Value value_from_json(const nlohmann::ordered_json& json);

/// The options of Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;  // absent for a single line
  std::string item_separator;
  std::string key_separator;
};

/// Spaces, escapes and floats are as in Python, which is not how nlohmann::json writes them.
std::string dump_json(const Value& value, const JsonStyle& style);

}  // namespace headway::text::jinja
