#include "server/tool_fields.h"

#include <fmt/core.h>

#include "chat/tools/argument_types.h"
#include "chat/white_space.h"
#include "server/request_limits.h"

namespace headway::server {
namespace {

using Mode = chat::ToolChoice::Mode;

/// Chat completions wrap a function in an object, and the other APIs do not.
Field function_in(const Field& fields) { return fields["function"] ? fields["function"] : fields; }

/// Anthropic's "custom" is a function. OpenAI's takes free text, and has no schema.
bool is_function(const Field& tool) {
  const std::string type = tool["type"].text_or("function");
  return type == "function" || (type == "custom" && tool["input_schema"]);
}

/// The client runs these, but only Anthropic's own models know their schemas.
void refuse_if_built_in(const Field& tool) {
  const std::string type = tool["type"].text_or("");
  for (const char* family : {"bash_", "text_editor_", "computer_2", "memory_"}) {
    if (type.starts_with(family))
      tool["type"].refuse(fmt::format("is {:.40}, which has no schema; define it as a custom tool", type));
  }
}

chat::Tool read_tool(const Field& function, std::string_view schema_key) {
  const Field description = function["description"];
  const Field schema = function[schema_key];
  return {read_tool_name(function["name"]), description ? std::optional(description.text()) : std::nullopt,
          schema ? schema.object_text() : R"({"type":"object","properties":{}})", function["strict"].boolean_or(false)};
}

}  // namespace

const std::string& read_tool_name(const Field& name) {
  if (!chat::is_tool_name(name.text())) {
    name.refuse(
        fmt::format(R"(is '{:.80}', but must be 1 to {} bytes on one line, without <>{{}}"\ or spaces at its ends)",
                    name.text(), chat::kMaxToolNameBytes));
  }
  return name.text();
}

std::vector<chat::Tool> read_tools(const Field& tools, std::string_view schema_key) {
  std::vector<chat::Tool> functions;
  for (size_t i = 0; tools && i < tools.size(); ++i) {
    if (i == kMaxTools) tools.refuse(fmt::format("holds more than {}", kMaxTools));
    const Field tool = tools.item(i);
    refuse_if_built_in(tool);
    if (is_function(tool)) functions.push_back(read_tool(function_in(tool), schema_key));
  }
  return functions;
}

chat::ToolChoice read_openai_tool_choice(const Field& body) {
  const Field field = body["tool_choice"];
  chat::ToolChoice choice{.parallel = body["parallel_tool_calls"].boolean_or(true)};
  if (field && !field.is_text()) {
    if (field["type"].text() != "function") field["type"].refuse("must be function");
    choice.mode = Mode::required;
    choice.name = read_tool_name(function_in(field)["name"]);
  } else if (const std::string mode = field.text_or("auto"); mode != "auto") {
    if (mode != "none" && mode != "required") field.refuse("must be auto, none, required or a function");
    choice.mode = mode == "none" ? Mode::none : Mode::required;
  }
  return choice;
}

chat::ToolCall CallFields::read(const Field& id, const Field& name, const Field& arguments) {
  if (name.text().size() > chat::kMaxToolNameBytes)
    name.refuse(fmt::format("is over {} bytes", chat::kMaxToolNameBytes));
  chat::ToolCall call{id.text_or(""), name.text(), "{}"};
  if (!arguments.is_text()) {
    if (arguments) call.arguments = arguments.object_text();
    return call;
  }
  const std::string_view text = chat::without_leading(chat::kSpace, arguments.text());
  if (text.starts_with('{') && is_json(text, count_)) {
    call.arguments = text;
  } else if (!text.empty()) {
    call.arguments = R"({"invalid_json":")";
    chat::append_escaped(text, call.arguments);
    call.arguments += "\"}";
  }
  return call;
}

}  // namespace headway::server
