#pragma once

#include <span>
#include <vector>

#include "chat/request.h"

namespace headway::chat {

/// Brings an agent's messages into a shape that templates take. What a message becomes depends only on those before it,
/// so a conversation that grows keeps its prefix.
/// - The leading system messages become one, without the stamp that Claude Code changes in each request.
/// - Unless `keeps_late_system`, a later one joins the user's or tool's message before it, or else after it.
/// - Calls are numbered within their message, in place of the client's ids, and their results follow them in that
/// order.
/// - A result that follows no call is the user's.
std::vector<Message> normalised(std::span<const Message> messages, bool keeps_late_system);

}  // namespace headway::chat
