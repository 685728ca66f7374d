#include "chat/control_spellings.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

namespace headway::chat {
namespace {

// A noncharacter, which Unicode sets aside for such uses. One in the user's own text is doubled.
constexpr std::string_view kMark = "\uFDD0";

/// Removes up to `count` bytes from the front of `text`, and returns them.
std::string_view take(std::string_view& text, size_t count) {
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(front.size());
  return front;
}

std::string_view take_character(std::string_view& text) {
  return take(text, std::max<size_t>(utf8proc_utf8class[static_cast<unsigned char>(text.front())], 1));
}

}  // namespace

ControlSpellings::ControlSpellings(const text::Tokenizer& tokenizer) {
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view spelling = tokenizer.bytes(token);
    if (!tokenizer.is_control(token) || spelling.empty()) continue;
    tokens_.emplace(spelling, token);
    lengths_.insert(spelling.size());
    first_bytes_.set(static_cast<unsigned char>(spelling.front()));
  }
}

std::optional<Token> ControlSpellings::find(std::string_view spelling) const {
  const auto found = tokens_.find(spelling);
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
}

std::string ControlSpellings::shield(std::string_view text) const {
  std::string shielded;
  while (!text.empty()) {
    const bool needs_mark = spelling_length(text) > 0 || text.starts_with(kMark);
    shielded += take_character(text);
    if (needs_mark) shielded += kMark;
  }
  return shielded;
}

std::vector<Piece> ControlSpellings::split(std::string_view rendered) const {
  std::vector<Piece> pieces;
  std::string plain;
  const auto end_plain = [&] {
    if (!plain.empty()) pieces.emplace_back(std::exchange(plain, {}));
  };
  while (!rendered.empty()) {
    if (const size_t length = spelling_length(rendered); length > 0) {
      end_plain();
      pieces.emplace_back(tokens_.at(take(rendered, length)));
      continue;
    }
    if (rendered.starts_with(kMark)) rendered.remove_prefix(kMark.size());
    if (!rendered.empty()) plain += take_character(rendered);
  }
  end_plain();
  return pieces;
}

size_t ControlSpellings::spelling_length(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text.front())]) return 0;
  for (const size_t length : lengths_) {
    if (length <= text.size() && tokens_.contains(text.substr(0, length))) return length;
  }
  return 0;
}

}  // namespace headway::chat
