#include "text/jinja/expression_parser.h"

#include <algorithm>

#include "text/jinja/numbers.h"

namespace headway::text::jinja {
namespace {

using Kind = Expression::Kind;

// Chains such as a.b.c make the tree taller without making the parser recurse.
void add_operand(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  check_depth(parent.height, kMaxSyntaxDepth);
  parent.operands.push_back(std::move(operand));
}

}  // namespace

Expression ExpressionParser::make(Kind kind, Value value) const {
  return {.kind = kind, .line = stream_.line(), .value = std::move(value)};
}

Expression ExpressionParser::wrap(Kind kind, Expression operand, Value value) const {
  Expression result = make(kind, std::move(value));
  add_operand(result, std::move(operand));
  return result;
}

Expression ExpressionParser::tuple(Rule item) {
  Expression first = (this->*item)();
  if (!stream_.at(",")) return first;
  Expression result = wrap(Kind::tuple, std::move(first));
  while (stream_.take_if(",") && !stream_.at(")") && !stream_.at("}}") && !stream_.at("%}")) {
    add_operand(result, (this->*item)());
  }
  return result;
}

Expression ExpressionParser::target() {
  const DepthGuard guard = stream_.descend();
  if (stream_.take_if("(")) {
    Expression inner = tuple(&ExpressionParser::target);
    stream_.expect(")");
    return inner;
  }
  Expression variable = name();
  if (variable.kind != Kind::variable) fail("cannot assign to a constant");
  if (!stream_.take_if(".")) return variable;
  return wrap(Kind::attribute, std::move(variable), stream_.expect_name());
}

Expression ExpressionParser::conditional() {
  const DepthGuard guard = stream_.descend();
  Expression result = disjunction();
  while (stream_.take_if("if")) {
    result = wrap(Kind::conditional, std::move(result));
    add_operand(result, disjunction());
    add_operand(result, stream_.take_if("else") ? conditional() : make(Kind::constant));
  }
  return result;
}

Expression ExpressionParser::chain(Kind kind, std::initializer_list<std::string_view> symbols, Rule operand) {
  const auto at_not_in = [&] { return kind == Kind::comparison && stream_.at("not") && stream_.at("in", 1); };
  const auto at_operator = [&] {
    return at_not_in() || std::ranges::any_of(symbols, [&](std::string_view symbol) { return stream_.at(symbol); });
  };
  Expression first = (this->*operand)();
  if (!at_operator()) return first;
  Expression result = wrap(kind, std::move(first));
  while (at_operator()) {
    std::string symbol = at_not_in() ? stream_.take() + ' ' : "";
    symbol += stream_.take();
    result.operators.push_back(find_operator(symbol));
    add_operand(result, (this->*operand)());
  }
  return result;
}

Expression ExpressionParser::disjunction() { return chain(Kind::logical_or, {"or"}, &ExpressionParser::conjunction); }

Expression ExpressionParser::conjunction() { return chain(Kind::logical_and, {"and"}, &ExpressionParser::inversion); }

Expression ExpressionParser::inversion() {
  if (!stream_.take_if("not")) return comparison();
  const DepthGuard guard = stream_.descend();
  return wrap(Kind::logical_not, inversion());
}

Expression ExpressionParser::comparison() {
  return chain(Kind::comparison, {"==", "!=", "<", "<=", ">", ">=", "in"}, &ExpressionParser::sum);
}

Expression ExpressionParser::sum() { return chain(Kind::arithmetic, {"+", "-"}, &ExpressionParser::concatenation); }

Expression ExpressionParser::concatenation() { return chain(Kind::arithmetic, {"~"}, &ExpressionParser::product); }

Expression ExpressionParser::product() {
  return chain(Kind::arithmetic, {"*", "/", "//", "%"}, &ExpressionParser::power);
}

Expression ExpressionParser::power() { return chain(Kind::arithmetic, {"**"}, &ExpressionParser::filtered); }

Expression ExpressionParser::filtered() {
  Expression result = unary();
  while (true) {
    if (stream_.take_if("|")) {
      result = filter(std::move(result));
    } else if (stream_.take_if("is")) {
      result = test(std::move(result));
    } else {
      return result;
    }
  }
}

Expression ExpressionParser::filter(Expression input) {
  Expression result = wrap(Kind::filter, std::move(input), stream_.expect_name());
  if (stream_.take_if("(")) add_arguments(result);
  return result;
}

Expression ExpressionParser::test(Expression input) {
  const bool inverted = stream_.take_if("not");
  Expression result = wrap(Kind::test, std::move(input), stream_.expect_name());
  const bool at_operand = stream_.at(Lexeme::Kind::symbol)
                              ? stream_.at("[") || stream_.at("{")
                              : !stream_.at("else") && !stream_.at("or") && !stream_.at("and");
  if (stream_.take_if("(")) {
    add_arguments(result);
  } else if (at_operand) {
    add_operand(result, postfix(primary()));
  }
  if (inverted) return wrap(Kind::logical_not, std::move(result));
  return result;
}

void ExpressionParser::add_arguments(Expression& call) {
  stream_.parse_list(")", [&] {
    if (stream_.at(Lexeme::Kind::name) && stream_.at("=", 1)) {
      call.keywords.emplace_back(stream_.take());
      stream_.take();
    } else if (!call.keywords.empty()) {
      stream_.fail_expecting("another argument by name");
    }
    add_operand(call, conditional());
  });
}

Expression ExpressionParser::unary() {
  if (!stream_.at("-") && !stream_.at("+")) return postfix(primary());
  const DepthGuard guard = stream_.descend();
  if (stream_.take() == "+") return unary();
  return wrap(Kind::negation, unary());
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (stream_.take_if(".")) {
      object = member(std::move(object));
    } else if (stream_.take_if("[")) {
      object = subscript(std::move(object));
    } else if (stream_.take_if("(")) {
      object = wrap(Kind::call, std::move(object));
      add_arguments(object);
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::member(Expression object) {
  if (!stream_.at(Lexeme::Kind::integer)) return wrap(Kind::attribute, std::move(object), stream_.expect_name());
  Expression result = wrap(Kind::item, std::move(object));
  add_operand(result, number());
  return result;
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return stream_.at(":") || stream_.at("]") ? make(Kind::constant, None{}) : conditional(); };
  Expression result = wrap(Kind::item, std::move(object));
  add_operand(result, bound());
  if (stream_.take_if(":")) {
    result.kind = Kind::slice;
    add_operand(result, bound());
    stream_.take_if(":");
    add_operand(result, bound());
  }
  stream_.expect("]");
  return result;
}

Expression ExpressionParser::primary() {
  if (stream_.at(Lexeme::Kind::name)) return name();
  if (stream_.at(Lexeme::Kind::integer) || stream_.at(Lexeme::Kind::decimal)) return number();
  if (!stream_.at(Lexeme::Kind::string)) return bracketed();
  std::string text;
  while (stream_.at(Lexeme::Kind::string)) text += stream_.take();
  return make(Kind::constant, std::move(text));
}

Expression ExpressionParser::name() {
  const std::string& word = stream_.expect_name();
  if (word == "true" || word == "True") return make(Kind::constant, true);
  if (word == "false" || word == "False") return make(Kind::constant, false);
  if (word == "none" || word == "None") return make(Kind::constant, None{});
  return make(Kind::variable, word);
}

Expression ExpressionParser::number() {
  const bool is_integer = stream_.at(Lexeme::Kind::integer);
  const std::string& text = stream_.take();
  if (const auto integer = parse_integer(text)) return make(Kind::constant, *integer);
  if (const auto decimal = parse_float(text); decimal && !is_integer) return make(Kind::constant, *decimal);
  fail("the number {} does not fit 64 bits", text);
}

Expression ExpressionParser::bracketed() {
  Expression result = make(Kind::tuple);
  if (stream_.take_if("(")) {
    if (!stream_.at(")")) result = tuple();
    stream_.expect(")");
  } else if (stream_.take_if("[")) {
    result.kind = Kind::list;
    stream_.parse_list("]", [&] { add_operand(result, conditional()); });
  } else if (stream_.take_if("{")) {
    result.kind = Kind::dict;
    stream_.parse_list("}", [&] {
      add_operand(result, conditional());
      stream_.expect(":");
      add_operand(result, conditional());
    });
  } else {
    stream_.fail_expecting("an expression");
  }
  return result;
}

}  // namespace headway::text::jinja
