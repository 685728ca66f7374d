#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "hub/options.h"

namespace headway::cli {

using Environment = std::map<std::string, std::string, std::less<>>;

/// An empty variable counts as unset.
std::optional<std::string_view> look_up(const Environment& environment, std::string_view name);

/// What the variables of huggingface_hub decide, with that library's defaults.
hub::Options hub_options(const Environment& environment);

}  // namespace headway::cli
