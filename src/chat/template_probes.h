#pragma once

// What a template takes is found out by rendering tiny conversations. `settings` are its other variables.

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "text/jinja/template.h"

namespace headway::chat {

/// Whether it shows a system message that follows one from the user.
bool takes_late_system(const text::jinja::Template& chat, const nlohmann::ordered_json& settings);

/// Replaces a `reasoning_effort` that it refuses with the nearest level that it takes, or else with its own default.
void fit_effort(const text::jinja::Template& chat, nlohmann::ordered_json& settings);

/// The index of the first tool that it cannot render, if they are at fault.
std::optional<size_t> awkward_tool(const text::jinja::Template& chat, const nlohmann::ordered_json& settings,
                                   const nlohmann::ordered_json& tools);

}  // namespace headway::chat
