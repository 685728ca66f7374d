#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace headway::hub {

/// One repository's part of the Hugging Face cache, in huggingface_hub's layout:
///
///     models--OWNER--NAME/blobs/SHA256            a file's bytes
///     models--OWNER--NAME/snapshots/COMMIT/PATH   a relative link to them
///     models--OWNER--NAME/refs/main               the latest commit
///     .locks/models--OWNER--NAME/SHA256.lock      held by whoever writes the blob
///
/// Callers have checked every name against hub/names.h.
class Cache {
 public:
  Cache(const std::filesystem::path& root, const std::string& repo);

  [[nodiscard]] std::filesystem::path blob(const std::string& sha256) const { return folder_ / "blobs" / sha256; }
  [[nodiscard]] std::filesystem::path lock(const std::string& sha256) const { return locks_ / (sha256 + ".lock"); }
  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }

  /// Those that have a snapshot: the latest commit, then the others, the most recently changed first.
  [[nodiscard]] std::vector<std::string> commits() const;
  /// The paths of a snapshot's files, without those whose blob is gone.
  [[nodiscard]] std::vector<std::string> files(const std::string& commit) const;

  void link(const std::string& commit, const std::string& name, const std::string& sha256) const;
  void set_latest(const std::string& commit) const;

 private:
  [[nodiscard]] std::string latest() const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace headway::hub
