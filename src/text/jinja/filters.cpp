#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/json.h"
#include "text/jinja/limits.h"
#include "text/jinja/numbers.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

bool is_safe(const Value& value) { return value.if_string() != nullptr && value.if_string()->is_safe; }

/// A width is a number of spaces, or the text itself.
std::string indentation(const Value& width) {
  return width.if_string() != nullptr ? width.text() : repeat(" ", width.integer());
}

template <std::string (*kTransform)(std::string_view)>
Value transform_text(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return String{kTransform(to_string(value)), is_safe(value)};
}

std::string title(std::string_view text) {
  return capitalize_words(text, [](const Character& character) {
    return !is_space(character) && character.bytes.find_first_of("-({[<") == std::string_view::npos;
  });
}

Value string(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return value.if_string() != nullptr ? value : Value(to_string(value));
}

Value safe(const Value& value, const Arguments& arguments) { return String{string(value, arguments).text(), true}; }

Value escape(const Value& value, const Arguments& arguments) {
  return is_safe(value) ? value : String{escape_html(string(value, arguments).text()), true};
}

Value trim(const Value& value, const Arguments& arguments) {
  const auto [chars] = arguments.bind({{"chars", None{}}});
  const auto characters = chars.is_none() ? std::nullopt : std::optional<std::string_view>(chars.text());
  const Value text = string(value, {});
  const std::string_view trimmed = strip_left(strip_right(text.text(), characters), characters);
  return trimmed.size() == text.text().size() ? text : String{std::string(trimmed), is_safe(value)};
}

Value replace(const Value& value, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", None{}}});
  return replace_text(to_string(value), to_string(old), to_string(replacement), count.is_none() ? -1 : count.integer());
}

Value indent(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const std::string margin = indentation(width);
  const std::string text = value.text() + '\n';
  std::string out = first.is_true() ? margin : "";
  bool after_first = false;
  for (const std::string_view line : split_lines(text)) {
    if (after_first) out += '\n';
    if (after_first && (blank.is_true() || !line.empty())) append(out, margin);
    append(out, line);
    after_first = true;
  }
  return out;
}

Value format(const Value& value, const Arguments& arguments) {
  return format_percent(to_string(value), List{arguments.positional, List::Kind::tuple});
}

Value or_default(const Value& value, const Arguments& arguments) {
  const auto [fallback, boolean] = arguments.bind({{"default_value", ""}, {"boolean", false}});
  return value.is_undefined() || (boolean.is_true() && !value.is_true()) ? fallback : value;
}

std::optional<double> as_float(const Value& value) {
  value.require_defined();
  if (const auto* text = value.if_string()) return parse_float(text->text);
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value to_float(const Value& value, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const auto number = as_float(value);
  return number ? *number : fallback;
}

Value to_integer(const Value& value, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0}});
  if (value.is_integral()) return value.integer();
  if (const auto exact = value.if_string() != nullptr ? parse_integer(value.text()) : std::nullopt) return *exact;
  const auto number = as_float(value);
  return number && std::isfinite(*number) ? truncate(*number) : fallback;
}

Value absolute(const Value& value, const Arguments& arguments) {
  arguments.expect_none();
  return std::signbit(value.number()) ? negate(value) : add(value, 0);
}

// The signature is that of the filter which `transformers` puts in place of Jinja's.
Value to_json(const Value& value, const Arguments& arguments) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      arguments.bind({{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = ensure_ascii.is_true(),
                  .sort_keys = sort_keys.is_true(),
                  .item_separator = width.is_none() ? ", " : ",",
                  .key_separator = ": "};
  if (!width.is_none()) style.indent = indentation(width);
  if (!separators.is_none()) {
    const auto pair = separators.iterate();
    if (pair->items.size() != 2) fail("tojson takes two separators, but got {}", pair->items.size());
    style.item_separator = pair->items[0].text();
    style.key_separator = pair->items[1].text();
  }
  return dump_json(value, style);
}

Builtins all_filters() {
  Builtins filters{
      {"abs", absolute},
      {"capitalize", transform_text<capitalize>},
      {"d", or_default},
      {"default", or_default},
      {"e", escape},
      {"escape", escape},
      {"float", to_float},
      {"format", format},
      {"indent", indent},
      {"int", to_integer},
      {"lower", transform_text<to_lower>},
      {"replace", replace},
      {"safe", safe},
      {"string", string},
      {"title", transform_text<title>},
      {"tojson", to_json},
      {"trim", trim},
      {"upper", transform_text<to_upper>},
  };
  filters.insert(sequence_filters().begin(), sequence_filters().end());
  return filters;
}

}  // namespace

Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments) {
  static const Builtins kFilters = all_filters();
  const auto found = kFilters.find(name);
  if (found == kFilters.end()) fail("the filter '{}' is not supported", name);
  spend_steps(1);
  return found->second(value, arguments);
}

}  // namespace headway::text::jinja
