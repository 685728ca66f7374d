#include "server/request_fields.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/request_limits.h"
#include "server/sampling_fields.h"
#include "server/unsupported_fields.h"

namespace headway::server {
namespace {

constexpr std::string_view kOnePrompt = "holds several prompts; send one in each request";

chat::RawPrompt read_pieces(const Field& prompt) {
  if (prompt.is_text()) return {prompt.text()};
  if (prompt && !prompt.is_list()) prompt.refuse("must be a string, or an array of token ids and strings");
  chat::RawPrompt pieces;
  for (size_t i = 0; i < prompt.size(); ++i) {
    const Field piece = prompt.item(i);
    if (piece.is_list()) prompt.refuse(kOnePrompt);
    pieces.push_back(piece.is_text() ? chat::Piece(piece.text()) : chat::Piece(piece.integer()));
  }
  // Strings alone are a batch, in OpenAI's API and in llama-server's.
  const auto is_text = [](const chat::Piece& piece) { return std::holds_alternative<std::string>(piece); };
  if (pieces.size() > 1 && std::ranges::all_of(pieces, is_text)) prompt.refuse(kOnePrompt);
  return pieces;
}

chat::Role read_role(const Field& role) {
  if (role.text() == "system" || role.text() == "developer") return chat::Role::system;
  if (role.text() == "user") return chat::Role::user;
  if (role.text() == "assistant") return chat::Role::assistant;
  role.refuse("must be system, developer, user or assistant; tools are not supported");
}

std::string read_content(const Field& content) {
  if (content.is_text()) return content.text();
  if (content && !content.is_list()) content.refuse("must be a string or an array of text parts");
  std::string text;
  for (size_t i = 0; i < content.size(); ++i) {
    const Field part = content.item(i);
    const Field type = part["type"];
    if (type.text() != "text") type.refuse(fmt::format("is {:.40}, but only text is supported", type.text()));
    if (i > 0) text += '\n';
    text += part["text"].text();
  }
  return text;
}

chat::Message read_message(const Field& fields) {
  chat::Message message{.role = read_role(fields["role"])};
  if (const Field calls = fields.first_of({"tool_calls", "function_call"}); calls && !calls.equals("[]")) {
    calls.refuse("is not supported");
  }
  if (const Field content = fields["content"]; content || message.role != chat::Role::assistant) {
    message.content = read_content(content);
  }
  if (const Field reasoning = fields["reasoning_content"]) message.reasoning = reasoning.text();
  return message;
}

std::string read_variables(const Field& variables) {
  std::string text = variables.object_text();
  if (text.size() > kMaxTemplateVariableBytes)
    variables.refuse(fmt::format("is over {} MiB", kMaxTemplateVariableBytes >> 20));
  return text;
}

bool read_split_reasoning(const Field& format) {
  if (!format || format.text() == "auto" || format.text() == "deepseek") return true;
  if (format.text() != "none") format.refuse("must be auto, deepseek or none");
  return false;
}

/// Whether the reply starts a turn of its own, or goes on with the last message.
bool read_new_turn(const Field& body, chat::Role last_role) {
  const Field add_prompt = body["add_generation_prompt"];
  const Field continue_last = body["continue_final_message"];
  const bool can_continue = last_role == chat::Role::assistant;
  const bool continues = continue_last.boolean_or(can_continue && !add_prompt.boolean_or(false));
  if (continues && !can_continue) continue_last.refuse("needs a last message from the assistant");
  if (add_prompt.boolean_or(!continues) == continues) {
    add_prompt.refuse("must be false if the last message is continued, and true if not");
  }
  return !continues;
}

std::vector<std::string> read_stops(const Field& field) {
  std::vector<std::string> stops;
  const auto add = [&](const Field& stop) {
    if (stop.text().size() > kMaxStopStringBytes) stop.refuse(fmt::format("is over {} bytes", kMaxStopStringBytes));
    stops.push_back(stop.text());
  };
  if (field.is_list()) {
    if (field.size() > kMaxStopStrings) field.refuse(fmt::format("holds more than {} strings", kMaxStopStrings));
    for (size_t i = 0; i < field.size(); ++i) add(field.item(i));
  } else if (field) {
    add(field);
  }
  return stops;
}

std::optional<int> read_max_tokens(const Field& field) {
  if (!field || field.integer() == -1) return std::nullopt;
  if (field.integer() < 0) field.refuse("must be -1 or more");
  return field.integer();
}

}  // namespace

chat::RawPrompt read_prompt(const Field& body) {
  const Field prompt = body["prompt"];
  const bool is_batch_of_one = prompt.is_list() && prompt.size() == 1 && prompt.item(0).is_list();
  return read_pieces(is_batch_of_one ? prompt.item(0) : prompt);
}

chat::Conversation read_conversation(const Field& body) {
  chat::Conversation conversation{.split_reasoning = read_split_reasoning(body["reasoning_format"])};
  const Field messages = body["messages"];
  if (messages.size() == 0) messages.refuse("must not be empty");
  for (size_t i = 0; i < messages.size(); ++i) conversation.messages.push_back(read_message(messages.item(i)));
  conversation.new_turn = read_new_turn(body, conversation.messages.back().role);
  if (const Field variables = body["chat_template_kwargs"]) conversation.template_variables = read_variables(variables);
  if (const Field effort = body["reasoning_effort"]) conversation.reasoning_effort = effort.text();
  return conversation;
}

chat::Request read_request(chat::Input input, const Field& body) {
  refuse_unsupported_fields(body);
  return {
      .input = std::move(input),
      .max_tokens = read_max_tokens(body.first_of({"n_predict", "max_completion_tokens", "max_tokens"})),
      .sampling = read_sampling(body),
      .stops = read_stops(body["stop"]),
      .reuse_prefix = body["cache_prompt"].boolean_or(true),
      .likeliest = read_likeliest(body),
  };
}

}  // namespace headway::server
