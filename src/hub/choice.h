#pragma once

#include <span>
#include <string>
#include <vector>

#include "hub/options.h"

namespace headway::hub {

/// The files, among a repository's `names`, of the model that `options` ask for: one, or all its shards in order.
/// Fails, and lists the models, unless just one is meant.
std::vector<std::string> choose_files(const Options& options, std::span<const std::string> names);

}  // namespace headway::hub
