#include "text/jinja/numbers.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  spend_bytes(text.size());
  text = strip_left(strip_right(text));
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) { return parse_number<std::int64_t>(text); }

std::optional<double> parse_float(std::string_view text) { return parse_number<double>(text); }

std::int64_t truncate(const Value& number) {
  if (number.is_integral()) return number.integer();
  const double value = number.number();
  if (std::isnan(value) || std::abs(value) >= 0x1p63) fail("{} does not fit a 64-bit integer", value);
  return static_cast<std::int64_t>(value);
}

}  // namespace headway::text::jinja
