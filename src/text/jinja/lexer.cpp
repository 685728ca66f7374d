#include "text/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <optional>

#include "text/jinja/error.h"
#include "text/jinja/string_literal.h"
#include "text/jinja/strings.h"

namespace headway::text::jinja {
namespace {

using Kind = Lexeme::Kind;

constexpr auto kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Any line break becomes \n, and one at the very end is dropped.
std::string normalize_lines(std::string_view source) {
  std::string text = replace_text(replace_text(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    for (size_t tag = find_tag(); tag != kNowhere; tag = find_tag()) {
      lex_text(tag);
      lex_tag();
    }
    emit(Kind::text, rest_.size());
    emit(Kind::end, 0);
    return std::move(lexemes_);
  }

 private:
  size_t find_tag() const {
    for (size_t at = rest_.find('{'); at != kNowhere; at = rest_.find('{', at + 1)) {
      if (peek(at + 1) == '{' || peek(at + 1) == '%' || peek(at + 1) == '#') return at;
    }
    return kNowhere;
  }

  /// The text before the tag at `tag`.
  void lex_text(size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    if (peek(tag + 2) == '-') {
      text = strip_right(text);
    } else if (peek(tag + 2) != '+' && peek(tag + 1) != '{') {
      const size_t line_start = text.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || previous() == '\n';
      if (starts_line && strip_left(text.substr(line_start)).empty()) text = text.substr(0, line_start);
    }
    emit(Kind::text, text.size());
    advance(tag - text.size());
  }

  void lex_tag() {
    if (rest_.starts_with("{#")) {
      skip_comment();
    } else if (const auto size = bare_tag_size(0, "raw")) {
      lex_raw(*size);
    } else {
      lex_code(rest_.starts_with("{{") ? "}}" : "%}");
    }
  }

  void skip_comment() {
    const size_t body = opening_size(0);
    const size_t end = rest_.find("#}", body);
    if (end == kNowhere) throw TemplateError(line_, "the comment is not closed");
    advance(end > body && is_sign(peek(end - 1)) ? end - 1 : end);
    close("#}");
  }

  void lex_raw(size_t opening_size) {
    const int first_line = line_;
    advance(opening_size);
    if (peek(0) == '-') {
      close("%}");
    } else {
      advance(2);  // Jinja keeps the line break after this one tag
    }
    for (size_t tag = rest_.find("{%"); tag != kNowhere; tag = rest_.find("{%", tag + 1)) {
      if (const auto size = bare_tag_size(tag, "endraw")) {
        lex_text(tag);
        advance(*size);
        close("%}");
        return;
      }
    }
    throw TemplateError(first_line, "the raw block is not closed");
  }

  /// If `{% word %}` is at `tag`, its size up to its closing.
  std::optional<size_t> bare_tag_size(size_t tag, std::string_view word) const {
    if (peek(tag + 1) != '%') return std::nullopt;
    std::string_view inside = strip_left(rest_.substr(tag + opening_size(tag)));
    if (!inside.starts_with(word)) return std::nullopt;
    inside = strip_left(inside.substr(word.size()));
    return is_closing(inside, "%}") ? std::optional(rest_.size() - inside.size() - tag) : std::nullopt;
  }

  void lex_code(std::string_view closing) {
    const int first_line = line_;
    const size_t sign = opening_size(0) - 2;
    emit(Kind::symbol, 2);
    advance(sign);
    int open_braces = 0;  // inside a dict, }} closes no tag
    for (skip_spaces(); open_braces > 0 || !is_closing(rest_, closing); skip_spaces()) {
      if (rest_.empty()) throw TemplateError(first_line, fmt::format("the tag is not closed with '{}'", closing));
      if (peek(0) == '{') ++open_braces;
      if (peek(0) == '}') --open_braces;
      lex_word();
    }
    lexemes_.push_back({Kind::symbol, std::string(closing), line_});
    close(closing);
  }

  static bool is_sign(char c) { return c == '-' || c == '+'; }
  size_t opening_size(size_t tag) const { return is_sign(peek(tag + 2)) ? 3 : 2; }

  static bool is_closing(std::string_view text, std::string_view closing) {
    if (text.starts_with('-') || (text.starts_with('+') && closing != "}}")) text.remove_prefix(1);
    return text.starts_with(closing);
  }

  /// Skips a closing, and the white space that goes with it.
  void close(std::string_view closing) {
    const char sign = peek(0);
    advance(is_sign(sign) ? 3 : 2);
    if (sign == '-') skip_spaces();
    if (!is_sign(sign) && closing != "}}" && peek(0) == '\n') advance(1);
  }

  void lex_word() {
    if (is_digit(peek(0))) {
      lex_number();
    } else if (is_name_character(peek(0))) {
      emit(Kind::name, std::ranges::find_if_not(rest_, is_name_character) - rest_.begin());
    } else if (peek(0) == '\'' || peek(0) == '"') {
      lex_string();
    } else {
      lex_symbol();
    }
  }

  void lex_number() {
    const size_t whole = skip_digits(0);
    size_t end = whole;
    if (previous() != '.') {  // a.0.1 is two indexes
      if (peek(end) == '.' && is_digit(peek(end + 1))) end = skip_digits(end + 1);
      const size_t exponent = end + (is_sign(peek(end + 1)) ? 2 : 1);
      if ((peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) end = skip_digits(exponent);
    }
    emit(end == whole ? Kind::integer : Kind::decimal, end);
    std::erase(lexemes_.back().text, '_');
  }

  size_t skip_digits(size_t at) const {
    while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
    return at;
  }

  void lex_string() {
    size_t end = 1;
    while (end < rest_.size() && peek(end) != peek(0)) end += peek(end) == '\\' ? 2 : 1;
    if (end >= rest_.size()) throw TemplateError(line_, "the string is not closed");
    auto text = resolve_escapes(rest_.substr(1, end - 1));
    if (!text) throw TemplateError(line_, "the string has a malformed escape");
    lexemes_.push_back({Kind::string, std::move(*text), line_});
    advance(end + 1);
  }

  void lex_symbol() {
    constexpr std::array<std::string_view, 6> kPairs{"//", "**", "==", "!=", "<=", ">="};
    constexpr std::string_view kSingles = "+-*/%~<>=.,:|()[]{}";
    if (std::ranges::find(kPairs, rest_.substr(0, 2)) != kPairs.end()) {
      emit(Kind::symbol, 2);
    } else if (kSingles.find(peek(0)) != kNowhere) {
      emit(Kind::symbol, 1);
    } else {
      throw TemplateError(line_, fmt::format("unexpected character '{}'", first_character(rest_).bytes));
    }
  }

  char peek(size_t at) const { return at < rest_.size() ? rest_[at] : '\0'; }
  char previous() const { return rest_.size() < source_.size() ? source_[source_.size() - rest_.size() - 1] : '\n'; }
  void skip_spaces() { advance(rest_.size() - strip_left(rest_).size()); }

  void advance(size_t size) {
    line_ += static_cast<int>(std::ranges::count(rest_.substr(0, size), '\n'));
    rest_.remove_prefix(size);
  }

  void emit(Kind kind, size_t size) {
    if (kind != Kind::text || size > 0) lexemes_.push_back({kind, std::string(rest_.substr(0, size)), line_});
    advance(size);
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) { return Lexer(normalize_lines(source)).run(); }

}  // namespace headway::text::jinja
