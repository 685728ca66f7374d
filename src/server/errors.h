#pragma once

#include <exception>
#include <string>
#include <string_view>

#include "server/http.h"

namespace headway::server {

HttpResponse error_response(int status, std::string_view message);

/// 400 for an InvalidRequest. Anything else is our own fault: 500, and a line in the log.
HttpResponse error_response(const std::exception_ptr& thrown);

/// The body of one of those, in the shape of Anthropic's API.
std::string as_anthropic_error(std::string_view body);

}  // namespace headway::server
