#include "text/jinja/printing.h"

#include <utility>

#include "base/error.h"
#include "text/jinja/limits.h"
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

}  // namespace headway::text::jinja
