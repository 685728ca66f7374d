#pragma once

#include "text/jinja/value.h"

namespace headway::text::jinja {

/// `object.name`: a method or attribute if there is one, else an item. Undefined if there is neither.
Value get_attribute(const Value& object, const Value& name);
/// `object[key]`: the same, in the other order.
Value get_item(const Value& object, const Value& key);
/// `object[start:stop:step]`, where a part that is left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

}  // namespace headway::text::jinja
