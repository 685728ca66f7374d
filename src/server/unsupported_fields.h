#pragma once

#include "server/field.h"

namespace headway::server {

/// Throws InvalidRequest for a field that would change the answer in a way that we cannot honour. One that holds a
/// neutral value passes, since many clients send every field they know.
void refuse_unsupported_fields(const Field& body);

}  // namespace headway::server
