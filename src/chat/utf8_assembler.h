#pragma once

#include <string>
#include <string_view>

namespace headway::chat {

/// Turns tokens' bytes into valid UTF-8. Each byte that belongs to no character becomes U+FFFD.
class Utf8Assembler {
 public:
  /// Returns the characters that are whole by now.
  std::string push(std::string_view bytes);
  /// Ends the text, giving up on a character that was cut off.
  std::string finish();

  /// Whether a character has begun and is not yet whole.
  [[nodiscard]] bool is_midway() const { return !held_.empty(); }

 private:
  std::string release(bool more_to_come);

  std::string held_;
};

}  // namespace headway::chat
