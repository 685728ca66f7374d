#pragma once

// Messages, as far as the APIs spell them alike. All throw InvalidRequest.

#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "server/field.h"

namespace headway::server {

chat::Role read_role(const Field& role);

/// A string, or text parts, which are joined by line ends.
std::string read_text(const Field& content);
/// The same, with a note to the model for any other part. A client keeps sending its history, so a refusal would end
/// the conversation for good.
std::string read_result_text(const Field& content);
const std::string& read_text_part(const Field& part);
void append_line(std::string_view line, std::string& text);

/// Adds a message. What the assistant says, thinks and calls in a row becomes one.
void add_to_turn(chat::Message message, std::vector<chat::Message>& messages);

/// `messages`, which must not be empty, with what else in `body` goes to the template, tools apart.
chat::Conversation read_conversation(std::vector<chat::Message> messages, const Field& effort, const Field& body);

/// All of a body for /v1/chat/completions that goes to the template.
chat::Conversation read_chat_conversation(const Field& body);

}  // namespace headway::server
