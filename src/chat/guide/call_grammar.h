#pragma once

#include "chat/guide/grammar.h"
#include "chat/tools/call_splitter.h"

namespace headway::chat {

/// Holds the calls in a text that is otherwise free to the conversation's tools, from the end of `format.opening` on.
/// The arguments follow a tool's schema if it is strict, or if a call is required and the schema can be enforced.
/// Throws InvalidRequest, naming the tool, if a strict one cannot.
Matcher start_calls(const Grammars& grammars, const Conversation& conversation, const CallFormat& format);

}  // namespace headway::chat
