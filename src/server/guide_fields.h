#pragma once

#include <optional>

#include "chat/request.h"
#include "server/field.h"

namespace headway::server {

/// A number of tokens, or -1 for no limit. Throws InvalidRequest.
std::optional<int> read_budget(const Field& field);

/// The constraint and the reasoning budget, in any API's spelling. Throws InvalidRequest.
chat::GuideChoice read_guide(const Field& body);

}  // namespace headway::server
