#include "chat/guide/answer_guide.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"

namespace headway::chat {
namespace {

/// A budget waits for so many tokens at most for the end of a character.
constexpr int kRestOfCharacter = 3;

}  // namespace

AnswerGuide::AnswerGuide(const Codec& codec, AnswerRules rules)
    : codec_(codec), rules_(std::move(rules)), sections_(rules_.start, rules_.tags) {
  if (!rules_.content) return;
  in_grammar_ = rules_.start != Section::reasoning;
  if (rules_.start == Section::undecided) {
    think_start_ = codec_.tokenizer().encode(rules_.tags.open, text::ControlTokens::as_text).front();
  }
}

void AnswerGuide::fill(TokenMask mask) {
  if (forced_.empty() && rules_.budget && sections_.section() == Section::reasoning) {
    const int over = reasoning_tokens_ - *rules_.budget;
    if (over >= (characters_.is_midway() ? kRestOfCharacter : 0))
      force(rules_.budget_message + std::string(rules_.tags.close));
  }
  if (!forced_.empty()) {
    std::ranges::fill(mask, 0);
    return allow(mask, forced_.front());
  }
  fill_by_rules(mask);
  std::vector<Token> lifted;
  std::ranges::copy_if(rules_.banned, std::back_inserter(lifted), [&](Token token) { return allows(mask, token); });
  for (const Token token : lifted) forbid(mask, token);
  if (!std::ranges::all_of(mask, std::logical_not{})) return;
  for (const Token token : lifted) allow(mask, token);
}

void AnswerGuide::fill_by_rules(TokenMask mask) {
  if (rules_.content && in_grammar_) {
    rules_.content->fill(mask);
    if (think_start_) allow(mask, *think_start_);
    if (rules_.call_start) allow(mask, *rules_.call_start);
    return;
  }
  std::ranges::fill(mask, ~0U);
  if (!rules_.content) return;
  // The content is still owed.
  for (const Token token : codec_.end_tokens()) forbid(mask, token);
}

void AnswerGuide::accept(Token token) {
  if (!forced_.empty()) forced_.pop_front();
  if (std::exchange(think_start_, std::nullopt) == token) {
    in_grammar_ = false;
    force(rules_.tags.open.substr(codec_.output_bytes(token).size()));
  }
  in_grammar_ ? accept_in_grammar(token) : accept_before_content(token);
}

void AnswerGuide::accept_in_grammar(Token token) {
  if (std::exchange(rules_.call_start, std::nullopt) == token) {
    rules_.content.reset();
    if (rules_.calls) rules_.content.emplace(*rules_.calls);
  }
  if (rules_.content && !rules_.content->accept(token)) fail("the model gave no token that the grammar allows");
}

void AnswerGuide::accept_before_content(Token token) {
  const Section before = sections_.section();
  Delta delta;
  if (before != Section::content) sections_.push(characters_.push(codec_.output_bytes(token)), delta);
  if (before == Section::reasoning) ++reasoning_tokens_;
  if (sections_.section() != Section::content) return;
  if (before != Section::content) {
    forced_.clear();  // a budget's message may hold the tag itself
    if (!rules_.content) return;
    // The model expects its usual gap, which is not part of the content.
    if (delta.content().empty()) force(rules_.tags.gap);
    if (!rules_.content->accept(delta.content())) fail("the token that ends the reasoning breaks the grammar");
  }
  in_grammar_ = forced_.empty();
}

void AnswerGuide::force(std::string_view text) {
  std::ranges::copy(codec_.tokenizer().encode(text, text::ControlTokens::as_text), std::back_inserter(forced_));
}

}  // namespace headway::chat
