#include <optional>

#include "chat/stop_matcher.h"
#include "chat/tools/call_readers.h"

namespace headway::chat {
namespace {

constexpr std::string_view kFunction = "<function=";
constexpr std::string_view kFunctionEnd = "</function>";
constexpr std::string_view kParameter = "<parameter=";
constexpr std::string_view kCallEnd = "</tool_call>";

class TaggedCallReader final : public CallReader {
 public:
  explicit TaggedCallReader(const ArgumentTypes& types) : types_(types) { arguments() = "{"; }

  Reading push(char byte) override {
    switch (state_) {
      case State::function_tag:
      case State::first_tag: return push_tag(byte);
      case State::name:
      case State::key: return push_label(byte);
      case State::value_start: state_ = State::value; return byte == '\n' ? Reading::more : push_value(byte);
      case State::value: return push_value(byte);
      case State::after_value: break;
    }
    return push_after_value(byte);
  }

 private:
  enum class State : std::uint8_t { function_tag, name, first_tag, key, value_start, value, after_value };

  Reading push_tag(char byte) {
    const Reading tag =
        state_ == State::function_tag ? tag_.push(byte, {kFunction}) : tag_.push(byte, {kParameter, kFunctionEnd});
    return tag == Reading::done ? follow(tag_.take()) : tag;
  }

  Reading follow(std::string_view tag) {
    if (tag == kCallEnd) return Reading::invalid;
    state_ = tag == kFunction ? State::name : State::key;
    return tag == kFunctionEnd ? Reading::done : Reading::more;
  }

  Reading push_label(char byte) {
    if (byte == '\n') return Reading::invalid;
    if (byte != '>') {
      label_ += byte;
      return Reading::more;
    }
    const std::string label = std::exchange(label_, {});
    if (state_ == State::name) {
      state_ = State::first_tag;
      return set_name(label);
    }
    arguments() += std::exchange(is_first_, false) ? "\"" : ",\"";
    append_escaped(label, arguments());
    allowed_ = types_.of(name(), label);
    arguments() += allowed_ == kString ? "\":\"" : "\":";
    seek_end_of_value();
    state_ = State::value_start;
    return Reading::more;
  }

  void seek_end_of_value() { value_end_.emplace(std::vector<std::string>{"\n</parameter>", "</parameter>"}); }

  Reading push_value(char byte) {
    add_to_value(value_end_->push({&byte, 1}));
    if (value_end_->match()) state_ = State::after_value;
    return Reading::more;
  }

  /// A value has no escapes, so `</parameter>` ends it only if another tag follows.
  Reading push_after_value(char byte) {
    since_value_ += byte;
    const Reading next = tag_.push(byte, {kParameter, kFunctionEnd, kCallEnd});
    if (next == Reading::more) return next;
    const std::string tag = tag_.take();
    const std::string since_value = std::exchange(since_value_, {});
    if (next == Reading::done) {
      arguments() += allowed_ == kString ? "\"" : typed_json(std::exchange(value_, {}), allowed_);
      return follow(tag);
    }
    add_to_value(value_end_->match()->stop);
    seek_end_of_value();
    state_ = State::value;
    add_to_value(value_end_->push(since_value));
    return Reading::more;
  }

  /// A string can go out as it comes. The type of anything else is known only at its end.
  void add_to_value(std::string_view text) {
    if (allowed_ == kString) return append_escaped(text, arguments());
    value_ += text;
  }

  const ArgumentTypes& types_;
  State state_ = State::function_tag;
  WordReader tag_;
  std::string label_;
  bool is_first_ = true;
  JsonTypes allowed_ = kAnyType;
  std::string value_;
  std::optional<StopMatcher> value_end_;
  std::string since_value_;
};

}  // namespace

std::unique_ptr<CallReader> tagged_call_reader(const ArgumentTypes& types) {
  return std::make_unique<TaggedCallReader>(types);
}

}  // namespace headway::chat
