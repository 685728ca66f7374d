#pragma once

#include <memory>

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// The variables of the template, of one turn of a loop, or of one call of a macro. It is shared only so that a macro
/// can tell when the scope it was defined in has ended.
struct Scope : std::enable_shared_from_this<Scope> {
  explicit Scope(const Scope* outer) : outer(outer) {}

  Value find(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const Value* found = scope->variables.find(name)) return *found;
    }
    return Value::undefined(name);
  }

  const Scope* outer;
  Dict variables;
  Value body_text;  // of a `set` or `filter` block that has just ended
};

}  // namespace headway::text::jinja
