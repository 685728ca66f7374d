#pragma once

#include <vector>

#include "text/jinja/arguments.h"
#include "text/jinja/limits.h"
#include "text/jinja/scope.h"
#include "text/jinja/syntax.h"

namespace headway::text::jinja {

/// Computes the values of expressions, for one render.
class Evaluator {
 public:
  Value evaluate(const Expression& expression, const Scope& scope);

  /// Of the expression that was being evaluated last.
  int line() const { return line_; }
  DepthGuard descend() { return {depth_, kMaxEvaluationDepth}; }

 private:
  Value dispatch(const Expression& expression, const Scope& scope);
  std::vector<Value> operands(const Expression& expression, const Scope& scope);
  Value dict(const Expression& expression, const Scope& scope);
  Value subscript(const Expression& expression, const Scope& scope);
  Value invoke(const Expression& expression, const Scope& scope);
  Value logical(const Expression& expression, const Scope& scope);
  Value arithmetic(const Expression& expression, const Scope& scope);
  Value comparison(const Expression& expression, const Scope& scope);

  int line_ = 1;
  int depth_ = 0;
};

}  // namespace headway::text::jinja
