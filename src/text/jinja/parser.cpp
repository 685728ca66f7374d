#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/jinja/error.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/lexeme_stream.h"

namespace headway::text::jinja {
namespace {

/// Reads statements. Each rule starts after its tag's name, and stops before its last `%}`.
class Parser {
 public:
  explicit Parser(LexemeStream& stream) : stream_(stream), expressions_(stream) {}

  /// Up to the end of the template, or to the name of the first tag among `ends`.
  Block statements(std::initializer_list<std::string_view> ends) {
    const DepthGuard guard = stream_.descend();
    Block block;
    while (!stream_.at(Lexeme::Kind::end)) {
      if (stream_.take_if("{{")) {
        block.push_back({Print{expressions_.tuple()}});
        stream_.expect("}}");
      } else if (stream_.take_if("{%")) {
        if (std::ranges::any_of(ends, [&](std::string_view end) { return stream_.at(end); })) break;
        block.push_back(tag());
        stream_.expect("%}");
      } else {
        block.push_back({Print{expressions_.make(Expression::Kind::constant, stream_.peek().text)}});
        stream_.take();
      }
    }
    return block;
  }

 private:
  Statement tag() {
    const std::string& name = stream_.expect_name();
    if (name == "if") return {if_block()};
    if (name == "for") return {for_block()};
    if (name == "set") return set();
    if (name == "macro") return {macro()};
    if (name == "filter") return {capture(std::nullopt, expressions_.filter(body_text()), "endfilter")};
    if (name == "generation") return {capture(std::nullopt, body_text(), "endgeneration")};
    if (name != "break" && name != "continue") fail("the tag '{}' is out of place or not supported", name);
    if (!in_loop_) fail("'{}' is outside a loop", name);
    return {name == "break" ? Flow::break_loop : Flow::continue_loop};
  }

  Block body(std::initializer_list<std::string_view> ends) {
    stream_.take_if(":");
    stream_.expect("%}");
    return statements(ends);
  }

  /// A body that starts or ends the reach of `break` and `continue`.
  Block body(std::initializer_list<std::string_view> ends, bool in_loop) {
    const bool outer = std::exchange(in_loop_, in_loop);
    Block block = body(ends);
    in_loop_ = outer;
    return block;
  }

  If if_block() {
    If result;
    do {
      Expression condition = expressions_.tuple(&ExpressionParser::disjunction);
      result.branches.push_back({std::move(condition), body({"elif", "else", "endif"})});
    } while (stream_.take_if("elif"));
    if (stream_.take_if("else")) result.otherwise = body({"endif"});
    stream_.expect("endif");
    return result;
  }

  For for_block() {
    Expression target = expressions_.tuple(&ExpressionParser::target);
    stream_.expect("in");
    For result{std::move(target), expressions_.tuple(&ExpressionParser::disjunction)};
    if (stream_.take_if("if")) result.condition = expressions_.conditional();
    result.body = body({"else", "endfor"}, true);
    if (stream_.take_if("else")) result.otherwise = body({"endfor"});
    stream_.expect("endfor");
    return result;
  }

  Statement set() {
    Expression target = expressions_.tuple(&ExpressionParser::target);
    if (stream_.take_if("=")) return {Set{std::move(target), expressions_.tuple()}};
    return {capture(std::move(target), body_text(), "endset")};
  }

  Expression body_text() const { return expressions_.make(Expression::Kind::body_text); }

  Capture capture(std::optional<Expression> target, Expression value, std::string_view end) {
    while (stream_.take_if("|")) value = expressions_.filter(std::move(value));
    Capture result{std::move(target), std::move(value), body({end}, false)};
    stream_.expect(end);
    return result;
  }

  Macro macro() {
    Macro result{.name = stream_.expect_name()};
    stream_.expect("(");
    stream_.parse_list(")", [&] {
      result.parameters.push_back({.name = stream_.expect_name()});
      if (stream_.take_if("=")) result.parameters.back().fallback = expressions_.conditional();
    });
    result.body = body({"endmacro"}, false);
    stream_.expect("endmacro");
    return result;
  }

  LexemeStream& stream_;
  ExpressionParser expressions_;
  bool in_loop_ = false;
};

}  // namespace

Program parse(std::string_view source) {
  LexemeStream stream(lex(source));
  try {
    return {Parser(stream).statements({})};
  } catch (const Error& error) {
    throw TemplateError(stream.line(), error.what());
  }
}

}  // namespace headway::text::jinja
