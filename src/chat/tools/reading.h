#pragma once

// The readers of calls take a byte at a time and never look back. So their time is linear, and their result does not
// depend on where tokens end.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "chat/request.h"
#include "chat/white_space.h"

namespace headway::chat {

/// What a reader makes of the bytes so far.
enum class Reading : std::uint8_t { more, done, invalid };

/// Reads white space, and then one of some words.
class WordReader {
 public:
  Reading push(char byte, std::initializer_list<std::string_view> words) {
    if (word_.empty() && is_space(byte)) return Reading::more;
    word_ += byte;
    if (std::ranges::count(words, word_) > 0) return Reading::done;
    const bool is_start = std::ranges::any_of(words, [&](std::string_view word) { return word.starts_with(word_); });
    return is_start ? Reading::more : Reading::invalid;
  }

  /// Returns the word, and starts afresh.
  std::string take() { return std::exchange(word_, {}); }

 private:
  std::string word_;
};

/// Reads what lies between the tags of one call.
class CallReader {
 public:
  virtual ~CallReader() = default;

  /// Not to be called after the call is done or invalid.
  virtual Reading push(char byte) = 0;

  /// Empty until all of it has been read.
  [[nodiscard]] const std::string& name() const { return name_; }
  /// The JSON of the arguments since the last time. It never holds their closing brace, so that only the caller can
  /// make them valid.
  std::string take_arguments() { return std::exchange(arguments_, {}); }

 protected:
  /// Takes `text` as the name, if it can be one.
  Reading set_name(std::string_view text) {
    text = trimmed(text);
    if (!is_tool_name(text)) return Reading::invalid;
    name_ = text;
    return Reading::more;
  }

  std::string& arguments() { return arguments_; }

 private:
  std::string name_;
  std::string arguments_;
};

}  // namespace headway::chat
