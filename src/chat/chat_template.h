#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/answer_parser.h"
#include "chat/codec.h"
#include "chat/request.h"
#include "text/jinja/template.h"

namespace headway::chat {

struct Prompt {
  std::vector<Token> tokens;
  AnswerFormat answer;
  std::optional<Token> banned;  // the one that opens a call, if none is wanted
};

/// Turns conversations into prompts.
class ChatTemplate {
 public:
  /// `variables` is a JSON object, for each conversation to add to. `codec` must outlive this. Throws TemplateError.
  ChatTemplate(std::string_view source, std::string variables, const Codec& codec);

  /// Throws InvalidRequest if the template refuses the conversation, and text::TooManyTokens past `limit`.
  [[nodiscard]] Prompt prompt(const Conversation& conversation, size_t limit) const;
  /// The same prompt as text.
  [[nodiscard]] std::string text(const Conversation& conversation) const;

  [[nodiscard]] std::string_view source() const { return source_; }
  [[nodiscard]] ThinkTags tags() const { return tags_.value_or(kUsualTags); }

 private:
  struct Draft {
    std::string shielded;
    AnswerFormat answer;
  };

  [[nodiscard]] Draft draft(const Conversation& conversation) const;
  void check_tool_use(const Conversation& conversation) const;
  [[nodiscard]] std::string render(const Conversation& conversation) const;
  [[nodiscard]] nlohmann::ordered_json settings_for(const Conversation& conversation) const;
  void begin_call(const Conversation& conversation, Draft& draft) const;

  std::string source_;
  text::jinja::Template template_;
  std::optional<ThinkTags> tags_;  // absent if the template knows no reasoning
  const ToolSyntax* syntax_;       // null if it knows no calls that we can read
  std::string variables_;
  const Codec& codec_;
  bool takes_late_system_;  // messages, after the first of another role
};

/// Throws InvalidRequest unless `variables` is a JSON object that is fit for a template.
void check_template_variables(std::string_view variables);

}  // namespace headway::chat
