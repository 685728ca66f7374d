#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace headway::text::jinja {
namespace {

bool is_iterable(const Value& value) {
  return value.is_undefined() || value.if_string() != nullptr || value.if_list() != nullptr ||
         value.if_dict() != nullptr;
}

bool is_sequence(const Value& value) {
  const auto* list = value.if_list();
  return list != nullptr ? list->kind != List::Kind::generator : is_iterable(value);
}

const std::unordered_map<std::string_view, bool (*)(const Value&)>& tests_without_arguments() {
  static const std::unordered_map<std::string_view, bool (*)(const Value&)> kTests{
      {"boolean", [](const Value& v) { return v.is_bool(); }},
      {"callable", [](const Value& v) { return v.if_function() != nullptr || v.is_undefined(); }},
      {"defined", [](const Value& v) { return !v.is_undefined(); }},
      {"even", [](const Value& v) { return modulo(v, 2) == 0; }},
      {"false", [](const Value& v) { return v.is_bool() && !v.is_true(); }},
      {"float", [](const Value& v) { return v.is_float(); }},
      {"integer", [](const Value& v) { return v.is_number() && !v.is_bool() && !v.is_float(); }},
      {"iterable", is_iterable},
      {"mapping", [](const Value& v) { return v.if_dict() != nullptr; }},
      {"none", [](const Value& v) { return v.is_none(); }},
      {"number", [](const Value& v) { return v.is_number(); }},
      {"odd", [](const Value& v) { return modulo(v, 2) == 1; }},
      {"sequence", is_sequence},
      {"string", [](const Value& v) { return v.if_string() != nullptr; }},
      {"true", [](const Value& v) { return v.is_bool() && v.is_true(); }},
      {"undefined", [](const Value& v) { return v.is_undefined(); }},
  };
  return kTests;
}

Operator find_comparison(std::string_view name) {
  static const std::unordered_map<std::string_view, std::string_view> kSymbols{
      {"==", "=="},         {"eq", "=="},      {"equalto", "=="}, {"!=", "!="}, {"ne", "!="}, {"<", "<"},
      {"lt", "<"},          {"lessthan", "<"}, {"<=", "<="},      {"le", "<="}, {">", ">"},   {"gt", ">"},
      {"greaterthan", ">"}, {">=", ">="},      {"ge", ">="},      {"in", "in"},
  };
  const auto found = kSymbols.find(name);
  return found != kSymbols.end() ? find_operator(found->second) : nullptr;
}

}  // namespace

bool apply_test(std::string_view name, const Value& value, const Arguments& arguments) {
  if (const auto found = tests_without_arguments().find(name); found != tests_without_arguments().end()) {
    arguments.expect_none();
    return found->second(value);
  }
  if (const Operator compare = find_comparison(name)) return compare(value, arguments.only("other")).is_true();
  if (name == "divisibleby") return modulo(value, arguments.only("num")) == 0;
  if (name == "sameas") {
    const Value other = arguments.only("other");
    return value.type_name() == other.type_name() && value == other;
  }
  fail("the test '{}' is not supported", name);
}

}  // namespace headway::text::jinja
