#pragma once

#include <filesystem>
#include <functional>

#include "hub/options.h"

namespace headway::hub {

/// Hears the share of the download that is done.
using Progress = std::function<void(double)>;

/// Returns the path in the cache of the model's file or first shard, having downloaded what was missing. If the hub
/// lists nothing, the cache has to do.
std::filesystem::path fetch(const Options& options, const Progress& progress);

}  // namespace headway::hub
