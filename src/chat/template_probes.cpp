#include "chat/template_probes.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace headway::chat {
namespace {

using Json = nlohmann::ordered_json;
using text::jinja::Template;

constexpr auto kEfforts = std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

Json message(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

/// Absent if the template refuses. Without `messages` it is given a question.
std::optional<std::string> try_render(const Template& chat, Json variables) {
  variables.emplace("messages", Json::array({message("user", "?")}));
  variables["add_generation_prompt"] = true;
  try {
    return chat.render(variables);
  } catch (const Error&) {
    return std::nullopt;
  }
}

Json with(Json variables, std::string_view name, Json value) {
  variables[name] = std::move(value);
  return variables;
}

}  // namespace

bool takes_late_system(const Template& chat, const Json& settings) {
  constexpr std::string_view kLate = "(a late system message)";
  const Json messages = Json::array({message("user", "?"), message("system", kLate)});
  return try_render(chat, with(settings, "messages", messages)).value_or("").find(kLate) != std::string::npos;
}

void fit_effort(const Template& chat, Json& settings) {
  constexpr std::string_view kName = "reasoning_effort";
  if (!settings.contains(kName) || !settings[kName].is_string() || try_render(chat, settings)) return;
  const auto asked = std::ranges::find(kEfforts, settings[kName].get<std::string>()) - kEfforts.begin();
  const auto levels = std::ssize(kEfforts);
  for (int distance = 1; asked < levels && distance < levels; ++distance) {
    for (const auto level : {asked + distance, asked - distance}) {
      if (level < 0 || level >= levels) continue;
      settings[kName] = kEfforts[level];
      if (try_render(chat, settings)) return;
    }
  }
  settings.erase(kName);
}

std::optional<size_t> awkward_tool(const Template& chat, const Json& settings, const Json& tools) {
  const auto renders_first = [&](size_t count) {
    return try_render(chat, with(settings, "tools", Json(tools.begin(), tools.begin() + count))).has_value();
  };
  size_t good = 0;
  size_t bad = tools.size();
  if (!renders_first(good) || renders_first(bad)) return std::nullopt;
  while (bad - good > 1) {
    const size_t middle = (good + bad) / 2;
    (renders_first(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace headway::chat
