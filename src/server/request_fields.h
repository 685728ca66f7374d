#pragma once

// The parts of a request that OpenAI's and llama-server's endpoints spell alike. All throw InvalidRequest.

#include "chat/request.h"
#include "server/field.h"

namespace headway::server {

/// `prompt`: text, token ids, or a mixture.
chat::RawPrompt read_prompt(const Field& body);

/// `messages`, and what else goes to the chat template.
chat::Conversation read_conversation(const Field& body);

/// The request to continue `input`, with the body's limits, stop strings and sampling.
chat::Request read_request(chat::Input input, const Field& body);

}  // namespace headway::server
