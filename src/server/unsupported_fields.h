#pragma once

#include "server/field.h"

namespace headway::server {

/// Throws InvalidRequest for a field that would change the answer in a way that we cannot honour. One that holds a
/// neutral value passes, since many clients send every field they know.
void refuse_unsupported_fields(const Field& body);

// The same for fields that only some endpoints know.
void refuse_tool_fields(const Field& body);
void refuse_unsupported_anthropic_fields(const Field& body);
void refuse_unsupported_responses_fields(const Field& body);

}  // namespace headway::server
