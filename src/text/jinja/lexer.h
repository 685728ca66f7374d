#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace headway::text::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t {
    text,    // outside tags, with white space already trimmed as the tags around it ask
    symbol,  // an operator, a bracket, or one of {{ }} {% %}
    name,
    string,  // with its escapes resolved
    integer,
    decimal,
    end,
  };

  Kind kind;
  std::string text;
  int line;
};

/// With `trim_blocks` and `lstrip_blocks` on. The last lexeme is the end. Throws TemplateError.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace headway::text::jinja
