#include "chat/chat_template.h"

#include <array>
#include <nlohmann/json.hpp>

#include "engine/request.h"

namespace headway::chat {
namespace {

using engine::InvalidRequest;
using Json = nlohmann::ordered_json;

// Follows the text of a message that is to be continued, so that we can cut off what the template closes it with.
constexpr std::string_view kCutHere = "\uFDD1";

bool is_continued(const Conversation& conversation) {
  return !conversation.new_turn && !conversation.messages.empty() &&
         conversation.messages.back().role == Role::assistant;
}

Json parse_variables(std::string_view text) {
  Json variables = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!variables.is_object()) fail<InvalidRequest>("the chat template's variables must be a JSON object");
  // Templates test this with `is false`, so the string "false" would turn thinking on.
  if (!variables.value("enable_thinking", Json(true)).is_boolean()) {
    fail<InvalidRequest>("'enable_thinking' must be true or false, without quotes");
  }
  return variables;
}

Json shielded_messages(const Conversation& conversation, const Codec& codec) {
  constexpr std::array kRoleNames{"system", "user", "assistant"};
  Json messages = Json::array();
  for (const Message& message : conversation.messages) {
    Json& entry = messages.emplace_back();
    entry["role"] = kRoleNames.at(static_cast<size_t>(message.role));
    entry["content"] = codec.shield(message.content);
    if (message.reasoning) entry["reasoning_content"] = codec.shield(*message.reasoning);
  }
  if (is_continued(conversation)) messages.back()["content"].get_ref<std::string&>() += kCutHere;
  return messages;
}

std::optional<ThinkTags> tags_in(std::string_view source) {
  if (source.find(kGemmaTags.close) != std::string_view::npos) return kGemmaTags;
  return source.find(kUsualTags.open) != std::string_view::npos ? std::optional(kUsualTags) : std::nullopt;
}

Section section_after(std::string_view prompt, const ThinkTags& tags) {
  prompt = prompt.substr(0, prompt.find_last_not_of(" \n") + 1);
  if (prompt.ends_with(tags.open)) return Section::reasoning;
  return prompt.ends_with(tags.close) ? Section::content : Section::undecided;
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source, std::string variables, const Codec& codec)
    : source_(source), template_(source), tags_(tags_in(source)), variables_(std::move(variables)), codec_(codec) {}

Prompt ChatTemplate::prompt(const Conversation& conversation, size_t limit) const {
  std::string rendered = render(conversation);
  Section section = Section::content;
  if (is_continued(conversation)) {
    const size_t cut = rendered.rfind(kCutHere);
    if (cut == std::string::npos) fail<InvalidRequest>("the chat template cannot continue an assistant's message");
    rendered.resize(cut);
  } else if (tags_ && conversation.split_reasoning) {
    section = section_after(rendered, *tags_);
  }
  return {codec_.encode_rendered(rendered, limit), section, tags_.value_or(kUsualTags)};
}

std::string ChatTemplate::render(const Conversation& conversation) const {
  Json variables = parse_variables(variables_);
  if (conversation.reasoning_effort) {
    const bool thinks = conversation.reasoning_effort != "none";
    variables["enable_thinking"] = thinks;
    if (thinks) variables["reasoning_effort"] = codec_.shield(*conversation.reasoning_effort);
  }
  variables.update(parse_variables(conversation.template_variables));
  variables["bos_token"] = codec_.bos_spelling();
  variables["eos_token"] = codec_.eos_spelling();
  variables["add_generation_prompt"] = !is_continued(conversation);
  variables["messages"] = shielded_messages(conversation, codec_);
  try {
    return template_.render(variables);
  } catch (const Error& error) {
    fail<InvalidRequest>("the chat template refused the conversation: {}", error.what());
  }
}

void check_template_variables(std::string_view variables) { parse_variables(variables); }

}  // namespace headway::chat
