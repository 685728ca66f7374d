#include "text/jinja/formatting.h"

#include "base/error.h"
#include "text/jinja/arguments.h"
#include "text/jinja/limits.h"
#include "text/jinja/numbers.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

const Value& find_field(std::string_view field, const Arguments& arguments, std::int64_t& next_position) {
  const auto position = field.empty() ? std::optional(next_position++) : parse_integer(field);
  if (position && *position >= 0 && *position < std::ssize(arguments.positional)) {
    return arguments.positional[*position];
  }
  if (const Value* named = arguments.named.find(field)) return *named;
  fail("format has no argument for '{{{}}}'", field);
}

}  // namespace

std::string format_percent(std::string_view format, const Value& arguments) {
  spend_steps(format.size());
  const auto* list = arguments.if_list();
  const auto values = list != nullptr && list->kind == List::Kind::tuple ? list->items : std::vector{arguments};
  size_t used = 0;
  std::string out;
  for (size_t at = format.find('%'); at != std::string_view::npos; at = format.find('%')) {
    append(out, format.substr(0, at));
    const std::string_view field = format.substr(at, 2);
    format.remove_prefix(at + field.size());
    if (field == "%%") {
      out += '%';
      continue;
    }
    if (field != "%s" && field != "%d") fail("the format '{}' is not supported", field);
    if (used == values.size()) fail("the format has more fields than arguments");
    const Value& value = values[used++];
    print(field == "%d" ? Value(truncate(value)) : value, out);
  }
  if (used != values.size()) fail("the format has fewer fields than arguments");
  append(out, format);
  return out;
}

std::string format_braces(std::string_view format, const Arguments& arguments) {
  spend_steps(format.size());
  std::int64_t next_position = 0;
  std::string out;
  for (size_t at = format.find_first_of("{}"); at != std::string_view::npos; at = format.find_first_of("{}")) {
    append(out, format.substr(0, at));
    format.remove_prefix(at);
    if (format.starts_with("{{") || format.starts_with("}}")) {
      out += format.front();
      format.remove_prefix(2);
      continue;
    }
    const size_t end = format.find('}');
    if (end == 0 || end == std::string_view::npos) fail("the format has an unpaired brace");
    print(find_field(format.substr(1, end - 1), arguments, next_position), out);
    format.remove_prefix(end + 1);
  }
  append(out, format);
  return out;
}

}  // namespace headway::text::jinja
