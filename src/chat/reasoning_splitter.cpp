#include "chat/reasoning_splitter.h"

#include <algorithm>
#include <utility>

namespace headway::chat {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

std::string_view without_leading(std::string_view characters, std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

}  // namespace

void ReasoningSplitter::push(std::string_view text, Delta& delta) {
  switch (section_) {
    case Section::undecided: return push_undecided(text, delta);
    case Section::reasoning: return push_reasoning(text, delta);
    case Section::content: return push_content(text, delta);
  }
}

void ReasoningSplitter::finish(Delta& delta) {
  if (section_ == Section::undecided) delta.content += held_;
  if (section_ == Section::reasoning) add_trimmed_reasoning(closing_tag_.finish(), delta);
}

void ReasoningSplitter::push_undecided(std::string_view text, Delta& delta) {
  held_ += text;
  if (opening_tag_.starts_with(without_leading(kSpace, held_)) && !held_.ends_with(opening_tag_)) return;
  const std::string so_far = std::exchange(held_, {});
  const std::string_view start = without_leading(kSpace, so_far);
  if (start.starts_with(opening_tag_)) {
    section_ = Section::reasoning;
    push_reasoning(start.substr(opening_tag_.size()), delta);
  } else {
    section_ = Section::content;
    push_content(so_far, delta);
  }
}

void ReasoningSplitter::push_reasoning(std::string_view text, Delta& delta) {
  add_trimmed_reasoning(closing_tag_.push(text), delta);
  if (const auto& match = closing_tag_.match()) {
    section_ = Section::content;
    just_closed_ = true;
    push_content(match->rest, delta);
  }
}

void ReasoningSplitter::push_content(std::string_view text, Delta& delta) {
  if (just_closed_) text = without_leading("\r\n", text);
  just_closed_ = just_closed_ && text.empty();
  delta.content += text;
}

void ReasoningSplitter::add_trimmed_reasoning(std::string_view text, Delta& delta) {
  if (!has_reasoning_) text = without_leading(kSpace, text);
  const size_t last = text.find_last_not_of(kSpace);
  if (last != std::string_view::npos) {
    has_reasoning_ = true;
    delta.reasoning += std::exchange(held_, {});
    delta.reasoning += text.substr(0, last + 1);
    text.remove_prefix(last + 1);
  }
  held_ += text;
}

}  // namespace headway::chat
