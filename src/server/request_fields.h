#pragma once

// The parts of a request that the APIs spell alike. All throw InvalidRequest.

#include "chat/request.h"
#include "server/field.h"

namespace headway::server {

/// `prompt`: text, token ids, or a mixture.
chat::RawPrompt read_prompt(const Field& body);

/// The request to continue `input`, with the body's limits, stop strings and sampling.
chat::Request read_request(chat::Input input, const Field& body);
/// The same for an API whose replies have no place for log probabilities.
chat::Request read_request_without_odds(chat::Input input, const Field& body);

}  // namespace headway::server
