#pragma once

#include <span>
#include <vector>

#include "chat/codec.h"

namespace headway::chat {

/// Where clients' later prompts tend to leave this one: after the first message, which other conversations share;
/// before the last, which may be edited; before its last line, which may be a time or a reminder; and after it.
std::vector<int> likely_forks(std::span<const Token> prompt, const Codec& codec);

}  // namespace headway::chat
