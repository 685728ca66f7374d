#pragma once

// Messages and tools as templates expect them, with all of their text shielded.

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "chat/control_spellings.h"
#include "chat/request.h"

namespace headway::chat {

/// `messages` must have been normalised.
nlohmann::ordered_json template_messages(std::span<const Message> messages, const ControlSpellings& spellings);

nlohmann::ordered_json template_tools(std::span<const Tool> tools, const ControlSpellings& spellings);

}  // namespace headway::chat
