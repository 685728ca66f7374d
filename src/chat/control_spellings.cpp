#include "chat/control_spellings.h"

#include "text/unicode.h"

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

void append_with_marks_doubled(std::string_view text, std::string& out) {
  for (size_t at = text.find(kMark); at != std::string_view::npos; at = text.find(kMark)) {
    out.append(take(text, at + kMark.size())).append(kMark);
  }
  out += text;
}

std::string unshield(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    plain += take(text, text.find(kMark));
    take(text, kMark.size());
    if (text.starts_with(kMark)) plain += take(text, kMark.size());
  }
  return plain;
}

}  // namespace

ControlSpellings::ControlSpellings(const text::Tokenizer& tokenizer) {
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(token) && !tokenizer.bytes(token).empty()) matcher_.add(tokenizer.bytes(token), token);
  }
}

std::optional<Token> ControlSpellings::find(std::string_view spelling) const {
  const auto match = matcher_.find(spelling);
  return match && match->end - match->begin == spelling.size() ? std::optional(match->token) : std::nullopt;
}

std::string ControlSpellings::shield(std::string_view text) const {
  std::string shielded;
  while (const auto match = matcher_.find(text)) {
    append_with_marks_doubled(take(text, match->begin), shielded);
    shielded.append(text::take_character(text).bytes).append(kMark);
  }
  append_with_marks_doubled(text, shielded);
  return shielded;
}

std::vector<Piece> ControlSpellings::split(std::string_view rendered) const {
  std::vector<Piece> pieces;
  while (const auto match = matcher_.find(rendered)) {
    pieces.emplace_back(unshield(take(rendered, match->end).substr(0, match->begin)));
    pieces.emplace_back(match->token);
  }
  pieces.emplace_back(unshield(rendered));
  return pieces;
}

}  // namespace headway::chat
