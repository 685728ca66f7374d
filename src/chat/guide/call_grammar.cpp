#include "chat/guide/call_grammar.h"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "chat/guide/schema_check.h"
#include "engine/request.h"
#include "text/ordered_json.h"

namespace headway::chat {
namespace {

using engine::InvalidRequest;
using Json = nlohmann::ordered_json;
using FollowsSchema = std::function<bool(const Tool&)>;

Json arguments_of(const Tool& tool, const ToolSyntax& syntax, bool follows_schema) {
  return {{"type", "json_schema"},
          {"json_schema", text::parse_ordered_json(follows_schema ? tool.parameters : kAnyObject)},
          {"style", syntax.schema_style},
          {"max_whitespace_cnt", kMostWhiteSpace}};
}

/// In the form that XGrammar calls a structural tag.
Constraint calls_of(std::span<const Tool> tools, const ToolSyntax& syntax, const FollowsSchema& follows_schema) {
  Json tags = Json::array();
  for (const Tool& tool : tools) {
    std::string begin = syntax.opening(tool.name).append(syntax.before_arguments);
    if (begin.ends_with('{')) begin.pop_back();  // which belongs to the arguments
    tags.push_back({{"type", "tag"},
                    {"begin", std::move(begin)},
                    {"content", arguments_of(tool, syntax, follows_schema(tool))},
                    {"end", std::string(syntax.after_arguments).append(syntax.close)}});
  }
  const Json format{{"type", "triggered_tags"}, {"triggers", Json::array({syntax.open})}, {"tags", std::move(tags)}};
  return {Constraint::Kind::calls, Json{{"type", "structural_tag"}, {"format", format}}.dump()};
}

/// Refuses a strict tool whose schema cannot be enforced.
bool has_plain_schema(const Tool& tool) {
  try {
    check_schema(tool.parameters);
    return true;
  } catch (const std::exception& error) {
    if (tool.strict) fail<InvalidRequest>("tool '{}': {:.400}", tool.name, error.what());
    return false;
  }
}

Matcher start(const Grammars& grammars, std::span<const Tool> tools, const ToolSyntax& syntax,
              std::string_view opening) {
  const Constraint strict =
      calls_of(tools, syntax, [](const Tool& tool) { return tool.strict && has_plain_schema(tool); });
  try {
    if (!opening.empty()) return grammars.start(calls_of(tools, syntax, has_plain_schema), opening);
  } catch (const std::exception&) {
    log::debug("only the strict tools are held to their schemas");  // the cause would quote the request
  }
  try {
    return grammars.start(strict, opening);
  } catch (const std::exception& error) {
    if (tools.size() == 1) fail<InvalidRequest>("tool '{}': {}", tools.front().name, error.what());
    // To find the tool that is to blame takes a compilation for each, and none is if they are just too many.
    const auto deadline = std::chrono::steady_clock::now() + grammars.patience();
    for (const Tool& tool : strict.text.size() <= kMaxConstraintBytes ? tools : std::span<const Tool>()) {
      if (tool.strict && std::chrono::steady_clock::now() < deadline)
        start(grammars, {&tool, 1}, syntax, /*opening=*/"");
    }
    fail<InvalidRequest>("'tools': {}", error.what());
  }
}

}  // namespace

Matcher start_calls(const Grammars& grammars, const Conversation& conversation, const CallFormat& format) {
  std::span<const Tool> tools = conversation.tools;
  if (const std::string& name = conversation.tool_choice.name; !name.empty()) {
    tools = {std::ranges::find(tools, name, &Tool::name), 1};
  }
  return start(grammars, tools, format.syntax, format.opening);
}

}  // namespace headway::chat
