#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace headway::server {

using Json = nlohmann::ordered_json;  // key order reaches prompts

/// Parses a client's JSON, within the limits of request_limits.h, or throws InvalidRequest.
Json parse_json(std::string_view text);

/// One line. Bytes that are not UTF-8, which an error may quote, are replaced.
std::string to_text(const Json& value);

/// Adds a server-sent event to `stream`.
void append_event(std::string& stream, std::string_view data);

}  // namespace headway::server
