#pragma once

// Tools and calls, as far as the APIs spell them alike. All throw InvalidRequest.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "server/field.h"

namespace headway::server {

const std::string& read_tool_name(const Field& name);

/// The functions among `tools`, whose schemas are under `schema_key`. Each may lie under `function`. Tools that their
/// API's own servers would run, such as a web search, are left out.
std::vector<chat::Tool> read_tools(const Field& tools, std::string_view schema_key);

/// `tool_choice` and `parallel_tool_calls`, in either of OpenAI's APIs.
chat::ToolChoice read_openai_tool_choice(const Field& body);

/// Reads the calls of one request, whose arguments share the limits on JSON.
class CallFields {
 public:
  /// `arguments` is an object, or its text. Other text, which a call that was cut off leaves behind, is wrapped in one.
  chat::ToolCall read(const Field& id, const Field& name, const Field& arguments);

 private:
  JsonCount count_;
};

}  // namespace headway::server
