#include "text/jinja/printing.h"

#include <utility>

#include "base/error.h"
#include "text/jinja/arguments.h"
#include "text/jinja/limits.h"
#include "text/jinja/numbers.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

void print_repr(const Value& value, std::string& out);

std::string number_text(const Value& value) {
  if (value.is_bool()) return value.is_true() ? "True" : "False";
  if (value.is_integral()) return std::to_string(value.integer());
  if (const auto* large = value.if_large_integer()) return std::to_string(large->value);
  std::string text = fmt::format("{}", value.number());
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

std::string escaped(char32_t code, char quote) {
  if (code == '\\' || code == static_cast<char32_t>(quote)) return "\\" + to_utf8(code);
  if (is_printable(code)) return to_utf8(code);
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  const auto number = static_cast<std::uint32_t>(code);
  if (code <= 0xff) return fmt::format("\\x{:02x}", number);
  return code <= 0xffff ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

void print_quoted(std::string_view text, std::string& out) {
  spend_steps(text.size());
  const bool has_only_single = text.find('\'') != std::string_view::npos && text.find('"') == std::string_view::npos;
  const char quote = has_only_single ? '"' : '\'';
  out += quote;
  while (!text.empty()) {
    const auto [code, bytes] = take_character(text);
    append(out, code ? escaped(*code, quote) : std::string(bytes));
  }
  out += quote;
}

void print_list(const List& list, std::string& out) {
  const bool tuple = list.kind == List::Kind::tuple;
  out += tuple ? '(' : '[';
  std::string_view separator;
  for (const Value& item : list.items) {
    append(out, std::exchange(separator, ", "));
    print_repr(item, out);
  }
  if (tuple && list.items.size() == 1) out += ',';
  out += tuple ? ')' : ']';
}

void print_dict(const Dict& dict, std::string& out) {
  out += '{';
  std::string_view separator;
  for (const auto& [key, value] : dict.entries()) {
    append(out, std::exchange(separator, ", "));
    print_repr(key, out);
    out += ": ";
    print_repr(value, out);
  }
  out += '}';
}

void print_repr(const Value& value, std::string& out) {
  spend_steps(1);
  if (value.is_undefined()) {
    append(out, "Undefined");
  } else if (value.is_none()) {
    append(out, "None");
  } else if (value.is_number()) {
    append(out, number_text(value));
  } else if (const auto* string = value.if_string()) {
    if (string->is_safe) out += "Markup(";
    print_quoted(string->text, out);
    if (string->is_safe) out += ')';
  } else if (const auto* dict = value.if_dict()) {
    print_dict(*dict, out);
  } else if (const auto* list = value.if_list(); list != nullptr && list->kind != List::Kind::generator) {
    print_list(*list, out);
  } else {
    value.fail_expecting("something to print");  // Python would print its address
  }
}

const Value& find_field(std::string_view field, const Arguments& arguments, std::int64_t& next_position) {
  const auto position = field.empty() ? std::optional(next_position++) : parse_integer(field);
  if (position && *position >= 0 && *position < std::ssize(arguments.positional)) {
    return arguments.positional[*position];
  }
  if (const Value* named = arguments.named.find(field)) return *named;
  fail("format has no argument for '{{{}}}'", field);
}

}  // namespace

void print(const Value& value, std::string& out) {
  if (const auto* string = value.if_string()) {
    append(out, string->text);
  } else if (!value.is_undefined()) {
    print_repr(value, out);
  }
}

std::string to_string(const Value& value) {
  std::string out;
  print(value, out);
  return out;
}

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
