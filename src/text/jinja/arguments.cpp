#include "text/jinja/arguments.h"

#include <algorithm>

#include "base/error.h"

namespace headway::text::jinja {

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail("expected at most {} arguments, but got {}", parameters.size(), positional.size());
  }
  std::ranges::copy(positional, values.begin());
  for (size_t i = positional.size(); i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    if (const Value* given = named.entries().empty() ? nullptr : named.find(name)) {
      values[i] = *given;
    } else if (fallback) {
      values[i] = *fallback;
    } else {
      fail("the argument '{}' is missing", name);
    }
  }
  const auto still_open = parameters.subspan(positional.size());
  for (const auto& entry : named.entries()) {
    if (std::ranges::find(still_open, entry.key.text(), &Parameter::name) == still_open.end()) {
      fail("the argument '{}' is unknown or given twice", entry.key.text());
    }
  }
}

Value Arguments::only(std::string_view name) const { return bind({{name}})[0]; }

Arguments Arguments::without_first(size_t count) const {
  return {{positional.begin() + static_cast<std::ptrdiff_t>(count), positional.end()}, named};
}

}  // namespace headway::text::jinja
