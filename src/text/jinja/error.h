#pragma once

#include "base/error.h"

namespace headway::text::jinja {

/// The template cannot be parsed, or failed or passed a limit while it ran. The message starts with "line N: ".
class TemplateError : public Error {
 public:
  TemplateError(int line, std::string_view cause) : Error(fmt::format("line {}: {}", line, cause)) {}
};

/// The template refused its input by calling `raise_exception`. The message is the template's own.
class RaisedException : public Error {
 public:
  using Error::Error;
};

}  // namespace headway::text::jinja
