#pragma once

// What this process may use, inside a container too. `root` is where /proc and /sys are found.

#include <cstdint>
#include <filesystem>

namespace headway::os {

/// Bytes of RAM that can be taken without swapping or passing a cgroup's limit. File cache counts as free.
std::uint64_t available_memory(const std::filesystem::path& root = "/");

/// Bytes of RAM that this process has now, mapped file pages included.
std::uint64_t resident_memory();

/// Threads that can run at once, given the affinity mask and the cgroups' CPU quotas. At least 1.
int usable_cores(const std::filesystem::path& root = "/");

}  // namespace headway::os
