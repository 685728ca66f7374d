#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace headway::text::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // absent if the argument is required
};

/// What a filter, test, method or function is called with.
struct Arguments {
  std::vector<Value> positional;
  Dict named;

  /// One value for each parameter, by Python's rules. Fails on an argument that is missing, unknown or given twice.
  template <size_t kCount>
  std::array<Value, kCount> bind(const Parameter (&parameters)[kCount]) const {  // NOLINT(modernize-avoid-c-arrays)
    std::array<Value, kCount> values;
    bind_into(parameters, values);
    return values;
  }

  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
  void expect_none() const { bind_into({}, {}); }
  /// The one argument that is required.
  Value only(std::string_view name) const;
  /// For a filter that hands the rest of its arguments on. There must be `count` positional ones.
  Arguments without_first(size_t count) const;
};

}  // namespace headway::text::jinja
