#include "text/jinja/evaluator.h"

#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"

namespace headway::text::jinja {

using Kind = Expression::Kind;

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  line_ = expression.line;
  spend_steps(1);
  const DepthGuard guard = descend();
  Value result = dispatch(expression, scope);
  line_ = expression.line;  // a macro may have moved it
  return result;
}

Value Evaluator::dispatch(const Expression& expression, const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  switch (expression.kind) {
    case Kind::constant: break;
    case Kind::variable: return scope.find(expression.value);
    case Kind::body_text: return scope.body_text;
    case Kind::list: return List{operands(expression, scope)};
    case Kind::tuple: return List{operands(expression, scope), List::Kind::tuple};
    case Kind::dict: return dict(expression, scope);
    case Kind::attribute: return get_attribute(operand(0), expression.value);
    case Kind::item:
    case Kind::slice: return subscript(expression, scope);
    case Kind::call:
    case Kind::filter:
    case Kind::test: return invoke(expression, scope);
    case Kind::negation: return negate(operand(0));
    case Kind::logical_not: return !operand(0).is_true();
    case Kind::logical_and:
    case Kind::logical_or: return logical(expression, scope);
    case Kind::arithmetic: return arithmetic(expression, scope);
    case Kind::comparison: return comparison(expression, scope);
    case Kind::conditional: return operand(operand(1).is_true() ? 0 : 2);
  }
  return expression.value;
}

std::vector<Value> Evaluator::operands(const Expression& expression, const Scope& scope) {
  std::vector<Value> values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  return values;
}

Value Evaluator::dict(const Expression& expression, const Scope& scope) {
  const std::vector<Value> values = operands(expression, scope);
  Dict result;
  for (size_t i = 0; i < values.size(); i += 2) result.set(values[i], values[i + 1]);
  return result;
}

Value Evaluator::subscript(const Expression& expression, const Scope& scope) {
  const std::vector<Value> values = operands(expression, scope);
  if (expression.kind == Kind::item) return get_item(values[0], values[1]);
  return get_slice(values[0], values[1], values[2], values[3]);
}

Value Evaluator::invoke(const Expression& expression, const Scope& scope) {
  const Value subject = evaluate(expression.operands.front(), scope);
  Arguments arguments;
  const size_t first_named = expression.operands.size() - expression.keywords.size();
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    Value argument = evaluate(expression.operands[i], scope);
    if (i < first_named) {
      arguments.positional.push_back(std::move(argument));
    } else {
      arguments.named.set(expression.keywords[i - first_named], std::move(argument));
    }
  }
  if (expression.kind == Kind::filter) return apply_filter(expression.value.text(), subject, arguments);
  if (expression.kind == Kind::test) return apply_test(expression.value.text(), subject, arguments);
  if (const auto* function = subject.if_function()) return function->call(arguments);
  subject.fail_expecting("a function");
}

Value Evaluator::logical(const Expression& expression, const Scope& scope) {
  Value result;
  for (const Expression& operand : expression.operands) {
    result = evaluate(operand, scope);
    if (result.is_true() == (expression.kind == Kind::logical_or)) break;
  }
  return result;
}

Value Evaluator::arithmetic(const Expression& expression, const Scope& scope) {
  Value result = evaluate(expression.operands.front(), scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    result = expression.operators[i](result, evaluate(expression.operands[i + 1], scope));
  }
  return result;
}

Value Evaluator::comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands.front(), scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    if (!expression.operators[i](left, right).is_true()) return false;
    left = std::move(right);
  }
  return true;
}

}  // namespace headway::text::jinja
