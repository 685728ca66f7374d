#include "chat/tools/call_splitter.h"

#include <utility>

namespace headway::chat {

using State = Part::State;

CallSplitter::CallSplitter(CallFormat format) : format_(std::move(format)) {
  seek_opening_tag();
  if (format_.opening.empty()) return;
  static_assert(kHeldBytes >= 2 * kMaxToolNameBytes, "an opening must release nothing");
  Delta nothing;
  end_reasoning(nothing);
  push(format_.opening, nothing);
}

void CallSplitter::push(std::string_view text, Delta& delta) {
  for (const char byte : text) push_byte(byte, delta);
  if (call_ && call_->is_announced) {
    if (Part piece = next_piece(State::open); !piece.text.empty()) delta.add(std::move(piece));
  }
}

void CallSplitter::end_reasoning(Delta& delta) {
  if (section_ == Part::Kind::content) return;
  release_as_text(delta);
  section_ = Part::Kind::content;
}

void CallSplitter::finish(FinishReason reason, Delta& delta) {
  const bool in_content = section_ == Part::Kind::content;
  const bool ends_turn = reason == FinishReason::end_of_text || (in_content && reason == FinishReason::stop_string);
  if (call_ && ends_turn && call_->awaits_closing_tag) {
    complete_call(delta);
  } else if (call_ && !ends_turn && in_content && !call_->reader->name().empty()) {
    return delta.add(next_piece(State::open));
  }
  if (!call_) add_text(opening_tag_->finish(), delta);
  if (ends_turn && !call_) {
    for (Part& call : reasoning_calls_) {
      if (!is_full()) release(std::move(call), delta);
    }
  }
  if (call_ || !follows_call_) release_as_text(delta);
}

void CallSplitter::push_byte(char byte, Delta& delta) {
  if (is_full()) return;
  if (call_) return push_call(byte, delta);
  add_text(opening_tag_->push({&byte, 1}), delta);
  if (!opening_tag_->match()) return;
  seek_opening_tag();
  call_ = {.reader = format_.syntax.reader(format_.types), .markup = std::string(format_.syntax.open)};
}

void CallSplitter::push_call(char byte, Delta& delta) {
  OpenCall& call = *call_;
  call.markup += byte;
  const Reading reading =
      call.awaits_closing_tag ? call.closing_tag.push(byte, {format_.syntax.close}) : call.reader->push(byte);
  if (reading == Reading::invalid) {
    // What spoiled this call may be the opening tag of another.
    const std::string markup = give_up_call(delta);
    const size_t tail = std::max<size_t>(markup.size() - format_.syntax.open.size(), 1);
    add_text(std::string_view(markup).substr(0, tail), delta);
    for (const char again : markup.substr(tail)) push_byte(again, delta);
  } else if (reading == Reading::done && std::exchange(call.awaits_closing_tag, true)) {
    complete_call(delta);
  } else if (!call.is_announced && call.markup.size() > kHeldBytes && section_ == Part::Kind::content &&
             !call.reader->name().empty()) {
    delta.add(next_piece(State::open));
  }
}

Part CallSplitter::next_piece(State state) {
  const bool is_first = !std::exchange(call_->is_announced, true);
  return {.kind = Part::Kind::call,
          .text = call_->reader->take_arguments() + (state == State::complete ? "}" : ""),
          .name = is_first ? call_->reader->name() : "",
          .state = state};
}

void CallSplitter::release(Part call, Delta& delta) {
  delta.add(std::move(call));
  held_.clear();
  has_calls_ = follows_call_ = true;
}

void CallSplitter::complete_call(Delta& delta) {
  if (section_ == Part::Kind::content) {
    release(next_piece(State::complete), delta);
  } else {
    reasoning_calls_.push_back(next_piece(State::complete));
    held_ += call_->markup;
  }
  call_.reset();
}

std::string CallSplitter::give_up_call(Delta& delta) {
  if (call_->is_announced) delta.add(next_piece(State::withdrawn));
  return std::exchange(call_, {})->markup;
}

void CallSplitter::add_text(std::string_view text, Delta& delta) {
  const std::string_view solid = without_trailing(kSpace, text);
  if (!solid.empty()) {
    delta.add({section_, std::exchange(held_, {}).append(solid)});
    reasoning_calls_.clear();
    follows_call_ = false;
  }
  held_ += text.substr(solid.size());
}

void CallSplitter::release_as_text(Delta& delta) {
  const std::string rest = call_ ? give_up_call(delta) : opening_tag_->finish();
  delta.add({section_, std::exchange(held_, {}) + rest});
  reasoning_calls_.clear();
}

void CallSplitter::seek_opening_tag() { opening_tag_.emplace(std::vector{std::string(format_.syntax.open)}); }

}  // namespace headway::chat
