#pragma once

// What the hub's names may look like. Each of them becomes part of a path in the cache.

#include <string_view>

namespace headway::hub {

/// Whether `name` has the form owner/repo.
bool is_repo_name(std::string_view name);

/// Whether `name` is a relative path that stays below its folder.
bool is_file_name(std::string_view name);

bool is_commit(std::string_view text);
bool is_sha256(std::string_view text);

}  // namespace headway::hub
