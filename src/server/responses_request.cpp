// The body of OpenAI's /v1/responses.

#include <fmt/core.h>

#include "server/dialect.h"
#include "server/message_fields.h"
#include "server/request_fields.h"
#include "server/tool_fields.h"
#include "server/unsupported_fields.h"

namespace headway::server {
namespace {

using chat::Message;
using chat::Role;

std::string read_reasoning(const Field& item) {
  const Field content = item["content"];
  const Field parts = content && !content.equals("[]") ? content : item["summary"];
  return parts ? read_text(parts) : "";
}

Message read_item(const Field& item, CallFields& calls) {
  const std::string type = item["type"].text_or("message");
  if (type == "message") return {read_role(item["role"]), read_text(item["content"])};
  if (type == "reasoning") return {.role = Role::assistant, .reasoning = read_reasoning(item)};
  if (type == "function_call") {
    return {.role = Role::assistant, .calls = {calls.read(item["call_id"], item["name"], item["arguments"])}};
  }
  if (type == "function_call_output") {
    return {.role = Role::tool, .content = read_result_text(item["output"]), .call_id = item["call_id"].text_or("")};
  }
  item["type"].refuse(
      fmt::format("is {:.40}, but must be message, reasoning, function_call or function_call_output", type));
}

}  // namespace

chat::Request read_responses_request(const Field& body) {
  std::vector<Message> messages;
  if (const Field instructions = body["instructions"]) messages.push_back({Role::system, instructions.text()});
  const Field input = body["input"];
  if (input.is_text()) {
    messages.push_back({Role::user, input.text()});
  } else {
    if (input.size() == 0) input.refuse("must not be empty");
    CallFields calls;
    for (size_t i = 0; i < input.size(); ++i) add_to_turn(read_item(input.item(i), calls), messages);
  }

  chat::Conversation conversation = read_conversation(std::move(messages), body["reasoning"]["effort"], body);
  conversation.tools = read_tools(body["tools"], "parameters");
  conversation.tool_choice = read_openai_tool_choice(body);
  refuse_unsupported_responses_fields(body);
  return read_request_without_odds(std::move(conversation), body);
}

}  // namespace headway::server
