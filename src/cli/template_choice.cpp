#include "cli/template_choice.h"

#include <nlohmann/json.hpp>

namespace headway::cli {

std::string TemplateChoice::over(const std::string& variables) const {
  auto all = nlohmann::ordered_json::parse(variables);
  if (thinking) all["enable_thinking"] = *thinking;
  if (effort == "none") {
    all["enable_thinking"] = false;
  } else if (effort) {
    all["reasoning_effort"] = *effort;
  }
  if (preserve_thinking) all["preserve_thinking"] = *preserve_thinking;
  return all.dump();
}

}  // namespace headway::cli
