#include "chat/tools/tool_syntax.h"

#include <fmt/core.h>

namespace headway::chat {

std::string ToolSyntax::opening(std::string_view name) const {
  // Tokens join an equals sign to the word after it.
  if (name.empty()) return fmt::format("{}{}", open, without_trailing("=", before_name));
  return fmt::format("{}{}{}{}", open, before_name, name, after_name);
}

const ToolSyntax* tool_syntax_in(std::string_view template_source) {
  const auto mentions = [&](std::string_view text) { return template_source.find(text) != std::string_view::npos; };
  if (mentions("<|tool_call>call:")) return &kGemmaCalls;
  if (!mentions("<tool_call>")) return nullptr;
  if (mentions("<function=") && mentions("<parameter=")) return &kTaggedCalls;
  return mentions(R"("arguments":)") || mentions(R"(\"arguments\":)") ? &kJsonCalls : nullptr;
}

}  // namespace headway::chat
