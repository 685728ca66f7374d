#pragma once

#include <optional>
#include <string>

namespace headway::cli {

/// Variables of the chat template that have flags of their own.
struct TemplateChoice {
  std::optional<bool> thinking;
  std::optional<std::string> effort;  // "none" turns thinking off
  std::optional<bool> preserve_thinking;

  /// The JSON object `variables`, with these in place of its own.
  [[nodiscard]] std::string over(const std::string& variables) const;
};

}  // namespace headway::cli
