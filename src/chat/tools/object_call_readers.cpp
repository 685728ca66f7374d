// The syntaxes in which the arguments are an object, whose values show their own types.

#include "chat/tools/call_readers.h"
#include "chat/tools/value_reader.h"

namespace headway::chat {
namespace {

using Notation = ValueReader::Notation;

class ObjectCallReader : public CallReader {
 protected:
  explicit ObjectCallReader(Notation notation) : object_(notation) {}

  [[nodiscard]] bool has_arguments() const { return has_arguments_; }

  /// Starts at the opening brace.
  Reading push_arguments(char byte) {
    has_arguments_ = true;
    const Reading reading = object_.push(byte, arguments());
    if (reading == Reading::done) arguments().pop_back();
    return reading;
  }

  Reading push_name(char byte, char end) {
    if (byte == end) return set_name(name_so_far_);
    name_so_far_ += byte;
    return name_so_far_.size() <= kMaxToolNameBytes ? Reading::more : Reading::invalid;
  }

 private:
  ValueReader object_;
  bool has_arguments_ = false;
  std::string name_so_far_;
};

class JsonCallReader final : public ObjectCallReader {
 public:
  JsonCallReader() : ObjectCallReader(Notation::json) {}

  Reading push(char byte) override {
    switch (state_) {
      case State::start: return expect(byte, {"{"}, State::key);
      case State::key: return expect(byte, {kName, R"("arguments")", R"("parameters")"}, State::colon);
      case State::colon: return expect(byte, {":"}, last_word_ == kName ? State::name_start : State::arguments_start);
      case State::name_start: return name().empty() ? expect(byte, {"\""}, State::name) : Reading::invalid;
      case State::name:
        if (byte == '"') state_ = State::after_member;
        return push_name(byte, '"');
      case State::arguments_start:
        if (is_space(byte)) return Reading::more;
        if (byte != '{' || has_arguments()) return Reading::invalid;
        state_ = State::arguments;
        [[fallthrough]];
      case State::arguments: return then(push_arguments(byte), State::after_member);
      case State::after_member: break;
    }
    if (byte != '}') return expect(byte, {","}, State::key);
    if (!has_arguments()) arguments() = "{";
    return name().empty() ? Reading::invalid : Reading::done;
  }

 private:
  enum class State : std::uint8_t { start, key, colon, name_start, name, arguments_start, arguments, after_member };

  static constexpr std::string_view kName = R"("name")";

  Reading expect(char byte, std::initializer_list<std::string_view> words, State next) {
    const Reading reading = word_.push(byte, words);
    if (reading == Reading::done) last_word_ = word_.take();
    return then(reading, next);
  }

  Reading then(Reading reading, State next) {
    if (reading != Reading::done) return reading;
    state_ = next;
    return Reading::more;
  }

  State state_ = State::start;
  WordReader word_;
  std::string last_word_;
};

class GemmaCallReader final : public ObjectCallReader {
 public:
  GemmaCallReader() : ObjectCallReader(Notation::gemma) {}

  Reading push(char byte) override {
    if (has_arguments()) return push_arguments(byte);
    if (start_ != Reading::done) {
      start_ = word_.push(byte, {"call:"});
      return start_ == Reading::invalid ? start_ : Reading::more;
    }
    const Reading reading = push_name(byte, '{');
    return name().empty() ? reading : push_arguments(byte);
  }

 private:
  WordReader word_;
  Reading start_ = Reading::more;
};

}  // namespace

std::unique_ptr<CallReader> json_call_reader(const ArgumentTypes& /*types*/) {
  return std::make_unique<JsonCallReader>();
}

std::unique_ptr<CallReader> gemma_call_reader(const ArgumentTypes& /*types*/) {
  return std::make_unique<GemmaCallReader>();
}

}  // namespace headway::chat
