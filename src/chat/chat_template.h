#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/codec.h"
#include "chat/reasoning_splitter.h"
#include "chat/request.h"
#include "text/jinja/template.h"

namespace headway::chat {

struct Prompt {
  std::vector<Token> tokens;
  Section section = Section::content;  // where the output starts
  ThinkTags tags = kUsualTags;
};

/// Turns conversations into prompts.
class ChatTemplate {
 public:
  /// `variables` is a JSON object, for each conversation to add to. `codec` must outlive this. Throws TemplateError.
  ChatTemplate(std::string_view source, std::string variables, const Codec& codec);

  /// Throws InvalidRequest if the template refuses the conversation, and text::TooManyTokens past `limit`.
  [[nodiscard]] Prompt prompt(const Conversation& conversation, size_t limit) const;

  [[nodiscard]] std::string_view source() const { return source_; }

 private:
  [[nodiscard]] std::string render(const Conversation& conversation) const;

  std::string source_;
  text::jinja::Template template_;
  std::optional<ThinkTags> tags_;  // absent if the template knows no reasoning
  std::string variables_;
  const Codec& codec_;
};

/// Throws InvalidRequest unless `variables` is a JSON object that is fit for a template.
void check_template_variables(std::string_view variables);

}  // namespace headway::chat
