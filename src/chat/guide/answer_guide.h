#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "chat/codec.h"
#include "chat/guide/grammar.h"
#include "chat/reasoning_splitter.h"
#include "chat/utf8_assembler.h"
#include "engine/guide.h"

namespace headway::chat {

/// What one answer is held to.
struct AnswerRules {
  Section start = Section::content;
  ThinkTags tags = kUsualTags;
  std::optional<int> budget;  // tokens of reasoning
  std::string budget_message;
  std::optional<Matcher> content;   // for what follows the reasoning
  std::optional<Token> call_start;  // may stand first in the content, which then follows `calls` instead, or is free
  std::optional<Matcher> calls;
  std::vector<Token> banned;  // unless the rules leave no other
};

/// Lets the reasoning run free up to its budget, closes it by force there, and holds the content to its grammar.
class AnswerGuide final : public engine::Guide {
 public:
  /// `codec` must outlive this.
  AnswerGuide(const Codec& codec, AnswerRules rules);

  void fill(TokenMask mask) override;
  void accept(Token token) override;

 private:
  void accept_before_content(Token token);
  void accept_in_grammar(Token token);
  void fill_by_rules(TokenMask mask);
  void force(std::string_view text);

  const Codec& codec_;
  AnswerRules rules_;
  ReasoningSplitter sections_;
  Utf8Assembler characters_;
  std::optional<Token> think_start_;  // if the model may still choose between reasoning and the grammar
  std::deque<Token> forced_;
  int reasoning_tokens_ = 0;
  bool in_grammar_ = false;
};

}  // namespace headway::chat
