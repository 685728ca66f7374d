#pragma once

#include <initializer_list>
#include <string_view>

#include "text/jinja/lexeme_stream.h"
#include "text/jinja/syntax.h"

namespace headway::text::jinja {

/// Recursive descent, with Jinja's precedence; the rules are declared from the loosest to the tightest.
class ExpressionParser {
 public:
  explicit ExpressionParser(LexemeStream& stream) : stream_(stream) {}

  using Rule = Expression (ExpressionParser::*)();

  /// One `item`, or with commas a tuple of them.
  Expression tuple(Rule item = &ExpressionParser::conditional);
  Expression conditional();
  Expression disjunction();
  /// `input | name(arguments)`, from the name on.
  Expression filter(Expression input);
  /// What `set` and `for` assign to, without its commas.
  Expression target();

  Expression make(Expression::Kind kind, Value value = {}) const;

 private:
  Expression conjunction();
  Expression inversion();
  Expression comparison();
  Expression sum();
  Expression concatenation();
  Expression product();
  Expression power();
  Expression filtered();
  Expression unary();
  Expression postfix(Expression object);
  Expression primary();

  Expression chain(Expression::Kind kind, std::initializer_list<std::string_view> symbols, Rule operand);
  Expression test(Expression input);
  void add_arguments(Expression& call);
  Expression member(Expression object);
  Expression subscript(Expression object);
  Expression name();
  Expression number();
  Expression bracketed();
  Expression wrap(Expression::Kind kind, Expression operand, Value value = {}) const;

  LexemeStream& stream_;
};

}  // namespace headway::text::jinja
