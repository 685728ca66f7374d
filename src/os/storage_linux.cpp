#include <mntent.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/portable.h"
#include "os/last_error.h"
#include "os/memory.h"
#include "os/storage.h"

namespace headway::os {

std::string describe_storage(const std::filesystem::path& path) {
  const std::filesystem::path file = std::filesystem::canonical(path);
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(::setmntent("/proc/self/mounts", "re"), ::endmntent);
  if (!mounts) fail("cannot list the file systems: {}", last_error());

  std::string description = "an unknown file system";
  size_t deepest = 0;
  while (const mntent* mount = ::getmntent(mounts.get())) {
    const std::filesystem::path point = mount->mnt_dir;
    const bool holds_it = std::ranges::mismatch(point, file).in1 == point.end();
    if (!holds_it || point.native().size() < deepest) continue;
    deepest = point.native().size();
    description = fmt::format("{} on {}", mount->mnt_type, mount->mnt_fsname);
  }
  return description;
}

double cached_share(const File& file, std::uint64_t offset, std::uint64_t bytes) {
  const size_t lead = offset % page_size();
  const Mapping mapping(file, offset - lead, lead + bytes);
  std::vector<unsigned char> pages(ceil_div(mapping.bytes().size(), page_size()));
  if (::mincore(const_cast<std::byte*>(mapping.bytes().data()), mapping.bytes().size(), pages.data()) != 0) {
    fail("cannot tell how much of {} is cached: {}", file.path().string(), last_error());
  }
  const auto cached = std::ranges::count_if(pages, [](unsigned char flags) { return (flags & 1) != 0; });
  return static_cast<double>(cached) / static_cast<double>(pages.size());
}

}  // namespace headway::os
