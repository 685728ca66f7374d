#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

// The parsed form of a template. Names are held as string values, ready to be looked up.
namespace headway::text::jinja {

struct Expression {
  enum class Kind : std::uint8_t {
    constant,     // value
    variable,     // value is the name
    list,         // [operands]
    tuple,        // (operands)
    dict,         // {operands[0]: operands[1], ...}
    attribute,    // operands[0].value
    item,         // operands[0][operands[1]]
    slice,        // operands[0][operands[1]:operands[2]:operands[3]]
    call,         // operands[0](operands[1], ...)
    filter,       // operands[0] | value(operands[1], ...)
    test,         // operands[0] is value(operands[1], ...)
    negation,     // -operands[0]
    logical_not,  // not operands[0]
    logical_and,  // operands[0] and operands[1] and ...
    logical_or,   // operands[0] or operands[1] or ...
    arithmetic,   // operands[0] operators[0] operands[1] ..., from the left
    comparison,   // the same, where each neighbouring pair must hold
    conditional,  // operands[0] if operands[1] else operands[2]
    body_text,    // what the body of the enclosing `set` or `filter` block wrote
  };

  Kind kind;
  int line;
  Value value;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  std::vector<Value> keywords;  // the names of the last operands of a call, filter or test
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Print {
  Expression expression;
};

struct If {
  struct Branch {
    Expression condition;
    Block body;
  };
  std::vector<Branch> branches;
  Block otherwise;
};

/// A target is a variable, an attribute of a namespace, or a tuple of targets.
struct For {
  Expression target;
  Expression sequence;
  std::optional<Expression> condition;
  Block body;
  Block otherwise;
};

struct Set {
  Expression target;
  Expression value;
};

/// `set`, `filter` and `generation` blocks: the body's text passes through `value`, and is assigned or else printed.
struct Capture {
  std::optional<Expression> target;
  Expression value;
  Block body;
};

struct Macro {
  struct Parameter {
    Value name;
    std::optional<Expression> fallback;
  };
  Value name;
  std::vector<Parameter> parameters;
  Block body;
};

enum class Flow : std::uint8_t { next, break_loop, continue_loop };

struct Statement {
  std::variant<Print, If, For, Set, Capture, Macro, Flow> content;
};

struct Program {
  Block body;
};

}  // namespace headway::text::jinja
