#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "os/file.h"

namespace headway::os {

/// The file system that holds `path`, once links are followed, such as "ext4 on /dev/nvme0n1p2".
std::string describe_storage(const std::filesystem::path& path);

/// The share of a range's pages that are in the file cache. Linux says all are, to a user who neither owns the file
/// nor may write it.
double cached_share(const File& file, std::uint64_t offset, std::uint64_t bytes);

}  // namespace headway::os
