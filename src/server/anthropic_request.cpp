// The body of Anthropic's /v1/messages.

#include "server/dialect.h"
#include "server/guide_fields.h"
#include "server/message_fields.h"
#include "server/request_fields.h"
#include "server/tool_fields.h"
#include "server/unsupported_fields.h"

namespace headway::server {
namespace {

using chat::Message;
using chat::Role;

Message read_result(const Field& block) {
  const Field content = block["content"];
  const std::string text = content ? read_result_text(content) : "";
  return {.role = Role::tool,
          .content = block["is_error"].boolean_or(false) ? "Error: " + text : text,
          .call_id = block["tool_use_id"].text_or("")};
}

/// Each result in a user's message becomes a message of its own, ahead of the user's text.
void read_message(const Field& fields, CallFields& calls, std::vector<Message>& messages) {
  const Field role = fields["role"];
  const Field content = fields["content"];
  Message message{.role = read_role(role)};
  if (message.role == Role::tool) role.refuse("must be user, assistant or system");
  if (!content.is_list()) message.content = read_text(content);

  const bool is_assistant = message.role == Role::assistant;
  bool has_results = false;
  for (size_t i = 0; content.is_list() && i < content.size(); ++i) {
    const Field block = content.item(i);
    const std::string& type = block["type"].text();
    if (type == "tool_result" && !is_assistant) {
      messages.push_back(read_result(block));
      has_results = true;
    } else if (type == "tool_use" && is_assistant) {
      message.calls.push_back(calls.read(block["id"], block["name"], block["input"]));
    } else if (type == "thinking" && is_assistant) {
      append_line(block["thinking"].text(), message.reasoning ? *message.reasoning : message.reasoning.emplace());
    } else if (type != "redacted_thinking") {
      append_line(read_text_part(block), message.content);
    }
  }
  if (!has_results || !message.content.empty()) add_to_turn(std::move(message), messages);
}

chat::ToolChoice read_tool_choice(const Field& field) {
  using Mode = chat::ToolChoice::Mode;
  chat::ToolChoice choice{.parallel = !field["disable_parallel_tool_use"].boolean_or(false)};
  if (!field) return choice;
  const std::string& type = field["type"].text();
  if (type == "tool") choice.name = read_tool_name(field["name"]);
  if (type == "tool" || type == "any") {
    choice.mode = Mode::required;
  } else if (type == "none") {
    choice.mode = Mode::none;
  } else if (type != "auto") {
    field["type"].refuse("must be auto, any, tool or none");
  }
  return choice;
}

}  // namespace

chat::Conversation read_anthropic_conversation(const Field& body) {
  std::vector<Message> messages;
  if (const Field system = body["system"]) messages.push_back({Role::system, read_text(system)});
  const Field list = body["messages"];
  if (list.size() == 0) list.refuse("must not be empty");
  CallFields calls;
  for (size_t i = 0; i < list.size(); ++i) read_message(list.item(i), calls, messages);

  chat::Conversation conversation = read_conversation(std::move(messages), body["output_config"]["effort"], body);
  conversation.tools = read_tools(body["tools"], "input_schema");
  conversation.tool_choice = read_tool_choice(body["tool_choice"]);
  if (const Field thinking = body["thinking"]) conversation.thinking = thinking["type"].text() != "disabled";
  return conversation;
}

chat::Request read_anthropic_request(const Field& body) {
  constexpr int kUsualMaxTokens = 4096;
  refuse_unsupported_anthropic_fields(body);
  chat::Request request = read_request_without_odds(read_anthropic_conversation(body), body);
  if (!body["max_tokens"] && !request.max_tokens) request.max_tokens = kUsualMaxTokens;

  const Field budget = body["thinking"]["budget_tokens"];
  const bool thinks = std::get<chat::Conversation>(request.input).thinking.value_or(false);
  if (thinks && budget) request.guide.reasoning_budget = read_budget(budget);
  return request;
}

}  // namespace headway::server
