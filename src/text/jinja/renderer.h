#pragma once

#include <string>

#include "text/jinja/syntax.h"

namespace headway::text::jinja {

/// Runs the program's statements and returns what they print. Throws RaisedException or TemplateError.
std::string render_program(const Program& program, const Dict& variables);

}  // namespace headway::text::jinja
