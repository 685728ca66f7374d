#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace headway::server {

using Json = nlohmann::ordered_json;  // key order reaches prompts

/// Parses a client's JSON, within the limits of request_limits.h, or throws InvalidRequest.
Json parse_json(std::string_view given);

struct JsonCount {
  size_t values = 0;
  size_t containers = 0;
};

/// Whether a client's text is JSON. Adds to `count`, and throws InvalidRequest past a limit.
bool is_json(std::string_view text, JsonCount& count);

/// One line. Bytes that are not UTF-8, which an error may quote, are replaced.
std::string to_text(const Json& value);

/// Adds a server-sent event to `stream`.
void append_event(std::string& stream, std::string_view data);
/// Adds an event named `type`, whose data is an object with that `type` and `fields`.
void append_typed_event(std::string& stream, std::string_view type, const Json& fields);

}  // namespace headway::server
