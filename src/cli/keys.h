#pragma once

// Readers of API keys. Neither returns an empty list, which would open the server, and no error shows a key.

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace headway::cli {

/// Separated by commas.
std::vector<std::string> read_keys(std::string_view text);

/// One on each line that is not blank and does not start with #.
std::vector<std::string> read_key_file(const std::filesystem::path& path);

}  // namespace headway::cli
