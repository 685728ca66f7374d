#include "hub/cache.h"

#include <algorithm>
#include <fstream>
#include <random>

#include "base/error.h"
#include "hub/names.h"
#include "os/file.h"

namespace headway::hub {

namespace fs = std::filesystem;

Cache::Cache(const fs::path& root, const std::string& repo) {
  const std::string name = "models--" + std::string(repo).replace(repo.find('/'), 1, "--");
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::vector<std::string> Cache::commits() const {
  std::vector<std::string> found;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_ / "snapshots", absent)) {
    if (const std::string name = entry.path().filename(); is_commit(name)) found.push_back(name);
  }
  std::ranges::sort(found, std::greater(), [this, first = latest()](const std::string& commit) {
    return std::pair(commit == first, fs::last_write_time(snapshot(commit)));
  });
  return found;
}

std::vector<std::string> Cache::files(const std::string& commit) const {
  std::vector<std::string> names;
  for (const auto& entry : fs::recursive_directory_iterator(snapshot(commit))) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(snapshot(commit)));
  }
  return names;
}

void Cache::link(const std::string& commit, const std::string& name, const std::string& sha256) const {
  const fs::path path = snapshot(commit) / name;
  os::make_folder(path.parent_path());
  fs::remove(path);
  fs::create_symlink(blob(sha256).lexically_relative(path.parent_path()), path);
}

void Cache::set_latest(const std::string& commit) const {
  if (latest() == commit) return;
  os::make_folder(folder_ / "refs");
  os::GrowingFile file(folder_ / "refs" / fmt::format("main.{:08x}.tmp", std::random_device()()));
  file.append(std::as_bytes(std::span(commit)));
  file.publish(folder_ / "refs" / "main");
}

std::string Cache::latest() const {
  std::string commit;
  std::ifstream(folder_ / "refs" / "main") >> commit;
  return commit;
}

}  // namespace headway::hub
