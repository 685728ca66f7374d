#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "text/jinja/formatting.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

using Wide = __int128_t;  // holds any sum or product of two integers

Value narrow(Wide result) {
  if (result != static_cast<std::int64_t>(result)) fail("the result does not fit a 64-bit integer");
  return static_cast<std::int64_t>(result);
}

bool both_integral(const Value& left, const Value& right) { return left.is_integral() && right.is_integral(); }

void check_divisor(const Value& divisor) {
  if (divisor.number() == 0) fail("division by zero");
}

const List& list_like(const List& model, const Value& value) {
  const auto* list = value.if_list();
  if (list == nullptr || list->kind != model.kind) value.fail_expecting("another sequence of the same type");
  return *list;
}

// Jinja escapes what is added to a string marked safe, even with autoescaping off.
Value add_strings(const String& left, const String& right) {
  const bool safe = left.is_safe || right.is_safe;
  if (!safe) return left.text + right.text;
  const auto as_safe = [](const String& string) { return string.is_safe ? string.text : escape_html(string.text); };
  return String{as_safe(left) + as_safe(right), true};
}

Value subtract(const Value& left, const Value& right) {
  if (both_integral(left, right)) return narrow(Wide{left.integer()} - right.integer());
  return left.number() - right.number();
}

Value multiply(const Value& left, const Value& right) {
  if (both_integral(left, right)) return narrow(Wide{left.integer()} * right.integer());
  if (left.is_integral() && !right.is_number()) return multiply(right, left);
  if (const auto* string = left.if_string()) return repeat(string->text, right.integer());
  if (const auto* list = left.if_list()) {
    const auto count = list->items.empty() ? 0 : std::clamp<std::int64_t>(right.integer(), 0, kMaxSteps);
    spend_bytes(count * list->items.size() * sizeof(Value));
    List result{.kind = list->kind};
    for (int i = 0; i < count; ++i) result.items.insert(result.items.end(), list->items.begin(), list->items.end());
    return result;
  }
  return left.number() * right.number();
}

Value divide(const Value& left, const Value& right) {
  check_divisor(right);
  return left.number() / right.number();
}

// The remainder takes the sign of the divisor.
Value remainder(const Value& left, const Value& right) {
  check_divisor(right);
  if (both_integral(left, right)) {
    const Wide divisor = right.integer();
    return narrow((left.integer() % divisor + divisor) % divisor);
  }
  const double divisor = right.number();
  const double rest = std::fmod(left.number(), divisor);
  return std::copysign(rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest, divisor);
}

Value floor_divide(const Value& left, const Value& right) {
  const Value rest = remainder(left, right);
  if (both_integral(left, right)) return narrow((Wide{left.integer()} - rest.integer()) / right.integer());
  return std::round((left.number() - rest.number()) / right.number());
}

Value power(const Value& left, const Value& right) {
  if (right.number() < 0) check_divisor(left);
  if (!both_integral(left, right) || right.integer() < 0) return std::pow(left.number(), right.number());
  if (right.integer() == 0) return 1;
  const Value half = power(left, right.integer() / 2);
  return multiply(multiply(half, half), right.integer() % 2 == 1 ? left : Value(1));
}

Value concatenate(const Value& left, const Value& right) {
  std::string text = to_string(left);
  print(right, text);
  return text;
}

bool is_in(const Value& item, const Value& container) {
  if (const auto* string = container.if_string()) return find_text(string->text, item.text()) != std::string::npos;
  if (const auto* dict = container.if_dict()) return dict->find(item) != nullptr;
  const auto list = container.iterate();
  return std::ranges::find(list->items, item) != list->items.end();
}

bool is_at_most(const Value& left, const Value& right) { return is_less(left, right) || left == right; }

}  // namespace

Value add(const Value& left, const Value& right) {
  if (const auto* string = left.if_string()) {
    if (const auto* other = right.if_string()) return add_strings(*string, *other);
    right.fail_expecting("a string to add to a string");
  }
  if (const auto* list = left.if_list()) {
    const List& other = list_like(*list, right);
    List sum = *list;
    sum.items.insert(sum.items.end(), other.items.begin(), other.items.end());
    return sum;
  }
  if (both_integral(left, right)) return narrow(Wide{left.integer()} + right.integer());
  if (!left.is_number()) left.fail_expecting("a string, list or number to add to");
  return left.number() + right.number();
}

Value modulo(const Value& left, const Value& right) {
  if (const auto* format = left.if_string()) return format_percent(format->text, right);
  return remainder(left, right);
}

Value negate(const Value& number) { return number.is_integral() ? subtract(0, number) : Value(-number.number()); }

bool is_less(const Value& left, const Value& right) {
  spend_steps(1);
  if (const auto* string = left.if_string()) {
    spend_bytes(std::min(string->text.size(), right.text().size()));
    return string->text < right.text();
  }
  if (const auto* list = left.if_list()) {
    const List& other = list_like(*list, right);
    const auto [ours, theirs] = std::ranges::mismatch(list->items, other.items);
    return theirs != other.items.end() && (ours == list->items.end() || is_less(*ours, *theirs));
  }
  return both_integral(left, right) ? left.integer() < right.integer() : left.number() < right.number();
}

Operator find_operator(std::string_view symbol) {
  static const std::unordered_map<std::string_view, Operator> kOperators{
      {"+", add},
      {"-", subtract},
      {"*", multiply},
      {"/", divide},
      {"//", floor_divide},
      {"%", modulo},
      {"**", power},
      {"~", concatenate},
      {"==", [](const Value& a, const Value& b) -> Value { return a == b; }},
      {"!=", [](const Value& a, const Value& b) -> Value { return a != b; }},
      {"<", [](const Value& a, const Value& b) -> Value { return is_less(a, b); }},
      {">", [](const Value& a, const Value& b) -> Value { return is_less(b, a); }},
      {"<=", [](const Value& a, const Value& b) -> Value { return is_at_most(a, b); }},
      {">=", [](const Value& a, const Value& b) -> Value { return is_at_most(b, a); }},
      {"in", [](const Value& a, const Value& b) -> Value { return is_in(a, b); }},
      {"not in", [](const Value& a, const Value& b) -> Value { return !is_in(a, b); }},
  };
  const auto found = kOperators.find(symbol);
  return found != kOperators.end() ? found->second : nullptr;
}

}  // namespace headway::text::jinja
