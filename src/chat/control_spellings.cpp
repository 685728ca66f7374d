#include "chat/control_spellings.h"

#include <algorithm>
#include <array>
#include <utility>

#include "text/unicode.h"

namespace headway::chat {
namespace {

// A noncharacter, which Unicode sets aside for such uses. One in the user's own text is doubled.
constexpr std::string_view kMark = "\uFDD0";
// After a mark: the text on its two sides is to be encoded apart.
constexpr std::string_view kCut = "\uFDD2";

constexpr auto kTags =
    std::to_array<std::string_view>({"<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>",
                                     "</tool_response>", "<|channel>", "<channel|>"});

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

void append_unshielded(std::string_view text, std::vector<Piece>& pieces) {
  std::string plain;
  while (!text.empty()) {
    plain += take(text, text.find(kMark));
    take(text, kMark.size());
    if (text.starts_with(kMark)) {
      plain += take(text, kMark.size());
    } else if (text.starts_with(kCut)) {
      take(text, kCut.size());
      pieces.emplace_back(std::exchange(plain, {}));
    }
  }
  pieces.emplace_back(std::move(plain));
}

}  // namespace

ControlSpellings::ControlSpellings(const text::Tokenizer& tokenizer) {
  for (Token token = 0; token < tokenizer.size(); ++token) {
    if (tokenizer.is_control(token) && !tokenizer.bytes(token).empty()) {
      matcher_.add(tokenizer.bytes(token), token);
    } else if (std::ranges::count(kTags, tokenizer.bytes(token)) > 0) {
      tags_.add(tokenizer.bytes(token), token);
    }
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

std::string ControlSpellings::shield_with_tags(std::string_view text) const {
  const std::string shielded = shield(text);
  std::string with_cuts;
  std::string_view rest = shielded;
  // Words end before a tag's last character anyway, so a cut there keeps the usual tokens.
  while (const auto match = tags_.find(rest)) with_cuts.append(take(rest, match->end - 1)).append(kMark).append(kCut);
  return with_cuts.append(rest);
}

std::vector<Piece> ControlSpellings::split(std::string_view rendered) const {
  std::vector<Piece> pieces;
  while (const auto match = matcher_.find(rendered)) {
    append_unshielded(take(rendered, match->end).substr(0, match->begin), pieces);
    pieces.emplace_back(match->token);
  }
  append_unshielded(rendered, pieces);
  return pieces;
}

}  // namespace headway::chat
