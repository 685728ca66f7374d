#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

namespace headway::os {

/// An open file's number, closed on destruction.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// A regular file, open for reading. Safe on any number of threads.
class File {
 public:
  explicit File(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] int descriptor() const { return descriptor_.number(); }

  /// Fills all of `out`, or fails.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  /// Asks the system to forget the whole pages in a range. Those that are mapped or not yet on disk stay.
  void drop_from_cache(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_ = 0;
};

/// A new file, which gets its name only once it is complete. Until then it is `path` plus ".partial", and destruction
/// removes it. Fails if `path` exists.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Safe on any number of threads.
  void write(std::uint64_t offset, std::span<const std::byte> bytes) const;

  /// Waits until the bytes are on disk, then gives the file its name.
  void publish();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  Descriptor descriptor_;
  bool published_ = false;
};

/// A file that is written at its end. What it had when it was opened stays, and so does all of it if anything fails.
class GrowingFile {
 public:
  explicit GrowingFile(std::filesystem::path path);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  void append(std::span<const std::byte> bytes);
  void clear();

  /// Waits until the bytes are on disk, then renames the file, over any other of that name.
  void publish(const std::filesystem::path& name) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
  std::uint64_t size_;
};

/// An exclusive flock, on a file that is made if need be.
class FileLock {
 public:
  /// If another process has it, calls `before_waiting` and waits.
  FileLock(const std::filesystem::path& path, const std::function<void()>& before_waiting);

 private:
  Descriptor descriptor_;
};

/// A whole file, without the byte order mark of UTF-8. Fails if it has over `most_bytes`.
std::string read_text(const std::filesystem::path& path, size_t most_bytes);

/// Makes its parents too.
void make_folder(const std::filesystem::path& folder);

/// Returns `path`, or fails if anything has that name, even a link that leads nowhere.
std::filesystem::path require_absent(const std::filesystem::path& path);

/// Equal for two paths on the same file system.
std::uint64_t file_system_of(const std::filesystem::path& path);

}  // namespace headway::os
