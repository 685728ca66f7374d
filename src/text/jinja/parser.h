#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace headway::text::jinja {

/// Throws TemplateError.
Program parse(std::string_view source);

}  // namespace headway::text::jinja
