#include "chat/reasoning_splitter.h"

#include <utility>

#include "chat/white_space.h"

namespace headway::chat {

Section section_after(std::string_view prompt, const ThinkTags& tags) {
  prompt = without_trailing(kSpace, prompt);
  if (prompt.ends_with(tags.open)) return Section::reasoning;
  return prompt.ends_with(tags.close) ? Section::content : Section::undecided;
}

void ReasoningSplitter::push(std::string_view text, Delta& delta) {
  switch (section_) {
    case Section::undecided: return push_undecided(text, delta);
    case Section::reasoning: return push_reasoning(text, delta);
    case Section::content: return push_content(text, delta);
  }
}

void ReasoningSplitter::finish(Delta& delta) {
  if (section_ == Section::reasoning) add_reasoning(closing_tag_.finish(), delta);
  if (section_ != Section::undecided) return;
  section_ = Section::content;
  push_content(held_, delta);
}

void ReasoningSplitter::push_undecided(std::string_view text, Delta& delta) {
  held_ += text;
  leading_space_ = std::min(held_.find_first_not_of(kSpace, leading_space_), held_.size());
  if (opening_tag_.starts_with(held_.substr(leading_space_)) && !held_.ends_with(opening_tag_)) return;
  const std::string so_far = std::exchange(held_, {});
  const std::string_view start = without_leading(kSpace, so_far);
  if (start.starts_with(opening_tag_)) {
    section_ = Section::reasoning;
    push_reasoning(keeps_markup_ ? so_far : start.substr(opening_tag_.size()), delta);
  } else {
    section_ = Section::content;
    push_content(so_far, delta);
  }
}

void ReasoningSplitter::push_reasoning(std::string_view text, Delta& delta) {
  add_reasoning(closing_tag_.push(text), delta);
  if (const auto& match = closing_tag_.match()) {
    section_ = Section::content;
    if (keeps_markup_) add_reasoning(match->stop, delta);
    just_closed_ = !keeps_markup_;
    push_content(match->rest, delta);
  }
}

void ReasoningSplitter::push_content(std::string_view text, Delta& delta) {
  if (just_closed_) text = without_leading("\r\n", text);
  just_closed_ = just_closed_ && text.empty();
  delta.add({Part::Kind::content, std::string(text)});
}

void ReasoningSplitter::add_reasoning(std::string_view text, Delta& delta) {
  if (!has_reasoning_ && !keeps_markup_) text = without_leading(kSpace, text);
  const std::string_view certain = keeps_markup_ ? text : without_trailing(kSpace, text);
  if (!certain.empty()) {
    has_reasoning_ = true;
    delta.add({Part::Kind::reasoning, std::exchange(held_, {}).append(certain)});
  }
  held_ += text.substr(certain.size());
}

}  // namespace headway::chat
