#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <string>
#include <string_view>

#include "chat/answer_parser.h"

namespace headway::chat {

/// The answer, if `text` arrives in pieces of up to `longest` bytes.
inline Delta parse(const AnswerFormat& format, std::string_view text, FinishReason reason, size_t longest,
                   std::mt19937& random) {
  AnswerParser parser(format);
  Delta output;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, 1 + random() % longest);
    Delta delta;
    parser.push(piece, delta);
    output += delta;
    text.remove_prefix(piece.size());
  }
  parser.finish(reason, output);
  return output;
}

/// As in `(reasoning)[content]f{"a":1}`. A call that is still open ends in `...`, and a withdrawn one in `!`.
inline std::string outline(const Delta& delta) {
  std::string text;
  for (const Part& part : delta.parts) {
    if (part.kind == Part::Kind::reasoning) text += fmt::format("({})", part.text);
    if (part.kind == Part::Kind::content) text += fmt::format("[{}]", part.text);
    if (part.kind != Part::Kind::call) continue;
    text += part.name + part.text;
    if (part.state != Part::State::complete) text += part.state == Part::State::open ? "..." : "!";
  }
  return text;
}

}  // namespace headway::chat
