#include "text/tokenizer.h"

#include <algorithm>
#include <functional>
#include <string>

#include "base/error.h"
#include "text/bpe.h"
#include "text/pre_tokenizer.h"
#include "text/token_matcher.h"
#include "text/token_table.h"
#include "text/unicode.h"

namespace headway::text {
namespace {

/// The tokens of one prompt. Most words recur, so it remembers where it put recent ones.
class Encoding {
 public:
  Encoding(const std::optional<PreTokenizer>& pre_tokenizer, const TokenTable& table, const Bpe& bpe, size_t text_size,
           size_t limit)
      : pre_tokenizer_(pre_tokenizer),
        table_(table),
        bpe_(bpe),
        limit_(limit),
        recent_(std::clamp<size_t>(text_size / kBytesPerRecentWord, 1, kMostRecentWords)) {}

  void add_given(Token token) { tokens_.push_back(token); }

  void add_text(std::string_view text, const TokenMatcher& added) {
    while (const auto match = added.find(text)) {
      add_plain_text(text.substr(0, match->begin));
      add_token(match->token);
      text.remove_prefix(match->end);
    }
    add_plain_text(text);
  }

  std::vector<Token> take_tokens() { return std::move(tokens_); }

 private:
  static constexpr size_t kBytesPerRecentWord = 16;
  static constexpr size_t kMostRecentWords = 16384;

  struct RecentWord {
    std::string word;
    size_t begin = 0;  // in tokens_
    size_t end = 0;
  };

  void require_room(size_t more) const {
    if (tokens_.size() + more > limit_) fail<TooManyTokens>("the text has more than {} tokens", limit_);
  }

  void add_token(Token token) {
    require_room(1);
    tokens_.push_back(token);
  }

  void add_plain_text(std::string_view text) {
    while (!text.empty()) {
      const std::string_view valid = valid_utf8_prefix(text);
      if (valid.empty()) {
        add_word(take_character(text).bytes);
        continue;
      }
      if (pre_tokenizer_) {
        const std::string normal = pre_tokenizer_->wants_nfc() ? to_nfc(valid) : std::string(valid);
        pre_tokenizer_->split(normal, [this](std::string_view word) { add_word(word); });
      } else {
        add_unsplit(valid);
      }
      text.remove_prefix(valid.size());
    }
  }

  /// Gives what merging all of the text at once would, in far less time and memory.
  void add_unsplit(std::string_view text) {
    std::string normal;
    append_with_spaces(text, normal);
    for (std::string_view rest = normal; !rest.empty();) {
      const size_t size = bpe_.first_word_size(rest);
      add_word(rest.substr(0, size));
      rest.remove_prefix(size);
    }
  }

  void add_word(std::string_view word) {
    RecentWord& recent = recent_[std::hash<std::string_view>{}(word) % recent_.size()];
    if (recent.word == word) {
      for (size_t i = recent.begin; i < recent.end; ++i) add_token(tokens_[i]);
      return;
    }
    recent.begin = tokens_.size();
    const bool prefers_whole = pre_tokenizer_ && pre_tokenizer_->prefers_whole_words();
    if (const auto whole = prefers_whole ? table_.find(word) : std::nullopt) {
      add_token(*whole);
    } else {
      require_room(bpe_.fewest_tokens(word));  // merging a huge word takes seconds
      bpe_.encode(word, tokens_);
      require_room(0);
    }
    recent.end = tokens_.size();
    recent.word = word;
  }

  const std::optional<PreTokenizer>& pre_tokenizer_;
  const TokenTable& table_;
  const Bpe& bpe_;
  size_t limit_;
  std::vector<RecentWord> recent_;
  std::vector<Token> tokens_;
};

bool is_control_type(TokenType type) { return type == TokenType::control || type == TokenType::unknown; }

void check_range(Token token, int size) {
  if (token < 0 || token >= size) fail("token {} is outside the vocabulary of {} tokens", token, size);
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Vocabulary& vocabulary) : table(vocabulary), bpe(table, vocabulary.merges) {
    if (vocabulary.alphabet == Alphabet::bytes) pre_tokenizer.emplace(vocabulary.pre_tokenizer);
    for (Token token = 0; token < table.size(); ++token) {
      const bool by_user = table.type(token) == TokenType::user_defined;
      if (by_user) user_defined.add(vocabulary.tokens[token], token);
      if (by_user || is_control_type(table.type(token))) user_defined_and_control.add(vocabulary.tokens[token], token);
    }
  }

  const TokenMatcher& added(ControlTokens control) const {
    return control == ControlTokens::parse ? user_defined_and_control : user_defined;
  }

  std::optional<PreTokenizer> pre_tokenizer;
  TokenTable table;
  Bpe bpe;
  TokenMatcher user_defined;
  TokenMatcher user_defined_and_control;
};

Tokenizer::Tokenizer(const Vocabulary& vocabulary) : parts_(std::make_unique<Parts>(vocabulary)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::encode(std::string_view text, ControlTokens control, size_t limit) const {
  Encoding encoding(parts_->pre_tokenizer, parts_->table, parts_->bpe, text.size(), limit);
  encoding.add_text(text, parts_->added(control));
  return encoding.take_tokens();
}

std::vector<Token> Tokenizer::encode(std::span<const Piece> pieces, ControlTokens control, size_t limit) const {
  size_t text_size = 0;
  for (const Piece& piece : pieces) {
    if (const auto* text = std::get_if<std::string>(&piece)) text_size += text->size();
  }
  Encoding encoding(parts_->pre_tokenizer, parts_->table, parts_->bpe, text_size, limit);
  for (const Piece& piece : pieces) {
    if (const auto* text = std::get_if<std::string>(&piece)) {
      encoding.add_text(*text, parts_->added(control));
    } else {
      encoding.add_given(std::get<Token>(piece));
    }
  }
  return encoding.take_tokens();
}

std::string_view Tokenizer::bytes(Token token) const {
  check_range(token, size());
  return parts_->table.bytes(token);
}

bool Tokenizer::is_control(Token token) const {
  check_range(token, size());
  return is_control_type(parts_->table.type(token));
}

int Tokenizer::size() const { return parts_->table.size(); }

}  // namespace headway::text
