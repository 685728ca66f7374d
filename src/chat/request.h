#pragma once

// What a client asks for, whatever the API it came through. All text is valid UTF-8.

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/token.h"
#include "chat/sampling.h"

namespace headway::chat {

enum class Role : std::uint8_t { system, user, assistant };

struct Message {
  Role role = Role::user;
  std::string content;
  std::optional<std::string> reasoning;
};

struct Conversation {
  std::vector<Message> messages;
  std::string template_variables = "{}";  // a JSON object
  std::optional<std::string> reasoning_effort;
  bool split_reasoning = true;
  bool new_turn = false;  // otherwise a last message from the assistant is continued
};

/// A prompt that no template touches. In its text, the spelling of a control token is that token.
using Piece = std::variant<std::string, Token>;
using RawPrompt = std::vector<Piece>;

using Input = std::variant<RawPrompt, Conversation>;

struct Request {
  Input input;
  std::optional<int> max_tokens;
  SamplingChoice sampling;
  std::vector<std::string> stops;
  bool reuse_prefix = true;
  std::optional<int> likeliest;  // asks for probabilities, with so many of the likeliest tokens
};

}  // namespace headway::chat
