#include <sched.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "os/limits.h"
#include "os/read_number.h"

namespace headway::os {
namespace {

namespace fs = std::filesystem;

/// The folders of this process's cgroups and their ancestors, whose limits all apply. In a container the inner ones
/// may not exist.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, names, group;
       std::getline(file, id, ':') && std::getline(file, names, ':') && std::getline(file, group);) {
    const bool is_version_2 = names.empty();
    if (!is_version_2 && (',' + names + ',').find(',' + controller + ',') == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (is_version_2 ? "" : controller));
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

struct MemoryFiles {
  std::string_view limit;
  std::string_view usage;
  std::array<std::string_view, 2> cache_labels;
};

constexpr std::array kMemoryFiles{
    MemoryFiles{"memory.max", "memory.current", {"active_file", "inactive_file"}},
    MemoryFiles{"memory.high", "memory.current", {"active_file", "inactive_file"}},
    MemoryFiles{"memory.limit_in_bytes", "memory.usage_in_bytes", {"total_active_file", "total_inactive_file"}},
};

std::optional<std::int64_t> memory_left(const fs::path& folder, const MemoryFiles& files) {
  const auto limit = read_number(folder / files.limit);
  if (!limit) return std::nullopt;
  std::int64_t used = read_number(folder / files.usage).value_or(0);
  for (const std::string_view label : files.cache_labels)
    used -= read_number(folder / "memory.stat", label).value_or(0);
  return *limit - std::clamp<std::int64_t>(used, 0, *limit);
}

std::optional<std::int64_t> core_quota(const fs::path& folder) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    quota = read_number(folder / "cpu.cfs_quota_us").value_or(0);
    period = read_number(folder / "cpu.cfs_period_us").value_or(0);
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

std::uint64_t available_memory(const fs::path& root) {
  const auto kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  std::int64_t bytes = kibibytes ? *kibibytes * 1024 : std::numeric_limits<std::int64_t>::max();
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const MemoryFiles& files : kMemoryFiles) bytes = std::min(bytes, memory_left(folder, files).value_or(bytes));
  }
  return bytes;
}

std::uint64_t resident_memory() { return read_number("/proc/self/status", "VmRSS:").value_or(0) * 1024; }

int usable_cores(const fs::path& root) {
  cpu_set_t mask;
  const bool has_mask = ::sched_getaffinity(0, sizeof mask, &mask) == 0;
  std::int64_t cores = has_mask ? CPU_COUNT(&mask) : std::thread::hardware_concurrency();
  for (const fs::path& folder : cgroup_folders(root, "cpu"))
    cores = std::min(cores, core_quota(folder).value_or(cores));
  return static_cast<int>(std::max<std::int64_t>(cores, 1));
}

}  // namespace headway::os
