#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"

namespace headway::text::jinja {

/// Where the parsers are in a template. A word is a symbol or a name.
class LexemeStream {
 public:
  explicit LexemeStream(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(size_t ahead = 0) const { return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)]; }
  int line() const { return peek().line; }
  bool at(Lexeme::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, size_t ahead = 0) const {
    const Lexeme& lexeme = peek(ahead);
    return (lexeme.kind == Lexeme::Kind::symbol || lexeme.kind == Lexeme::Kind::name) && lexeme.text == word;
  }

  const std::string& take() {
    const Lexeme& taken = peek();
    ++next_;
    return taken.text;
  }

  bool take_if(std::string_view word) {
    if (!at(word)) return false;
    take();
    return true;
  }

  void expect(std::string_view word) {
    if (!take_if(word)) fail_expecting(fmt::format("'{}'", word));
  }

  const std::string& expect_name() {
    if (!at(Lexeme::Kind::name)) fail_expecting("a name");
    return take();
  }

  /// Reads `item, item, ... closing`, where a last comma is allowed.
  template <class ParseItem>
  void parse_list(std::string_view closing, ParseItem parse_item) {
    while (!at(closing)) {
      parse_item();
      if (!take_if(",")) break;
    }
    expect(closing);
  }

  [[noreturn]] void fail_expecting(std::string_view expected) const {
    if (at(Lexeme::Kind::end)) fail("expected {}, but the template ends", expected);
    fail("expected {}, but found '{}'", expected, peek().text);
  }

  DepthGuard descend() { return {depth_, kMaxSyntaxDepth}; }

 private:
  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace headway::text::jinja
