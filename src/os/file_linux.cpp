#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "os/file.h"
#include "os/last_error.h"

namespace headway::os {
namespace {

namespace fs = std::filesystem;

int open_or_fail(const fs::path& path, int flags) {
  // Without O_NONBLOCK, opening a named pipe would wait for its other end.
  const int number = ::open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666);
  if (number < 0) fail("cannot open {}: {}", path.string(), last_error());
  return number;
}

void write_or_fail(const Descriptor& file, const fs::path& path, std::uint64_t offset,
                   std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t put = ::pwrite(file.number(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail("cannot write {}: {}", path.string(), last_error());
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void empty_or_fail(const Descriptor& file, const fs::path& path) {
  if (::ftruncate(file.number(), 0) != 0) fail("cannot write {}: {}", path.string(), last_error());
}

void flush_or_fail(const Descriptor& file, const fs::path& path) {
  if (::fdatasync(file.number()) != 0) fail("cannot write {}: {}", path.string(), last_error());
}

int open_lock(const fs::path& path) {
  make_folder(path.parent_path());
  return open_or_fail(path, O_RDWR | O_CREAT | O_NOFOLLOW);
}

}  // namespace

Descriptor::~Descriptor() { ::close(number_); }

File::File(fs::path path) : path_(std::move(path)), descriptor_(open_or_fail(path_, O_RDONLY)) {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) fail("cannot examine {}: {}", path_.string(), last_error());
  if (!S_ISREG(status.st_mode)) {
    fail("{} is {}", path_.string(), S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  }
  size_ = status.st_size;
}

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = ::pread(descriptor(), out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail("cannot read {}: {}", path_.string(), last_error());
    if (got == 0) fail("cannot read {}: it ends before byte {}", path_.string(), offset + out.size());
    offset += got;
    out = out.subspan(got);
  }
}

void File::drop_from_cache(std::uint64_t offset, std::uint64_t bytes) const {
  if (bytes == 0) return;  // to the system, 0 means "up to the end"
  ::posix_fadvise(descriptor(), static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_DONTNEED);
}

OutputFile::OutputFile(fs::path path)
    : path_(std::move(path)),
      partial_(require_absent(path_).string() + ".partial"),
      descriptor_(open_or_fail(partial_, O_WRONLY | O_CREAT | O_NOFOLLOW)) {
  // A partial file that nobody holds was left by a process that was killed.
  if (::flock(descriptor_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another process is writing {}", path_.string());
  }
  empty_or_fail(descriptor_, partial_);
}

OutputFile::~OutputFile() {
  if (!published_) ::unlink(partial_.c_str());
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
  write_or_fail(descriptor_, path_, offset, bytes);
}

void OutputFile::publish() {
  flush_or_fail(descriptor_, path_);
  fs::rename(partial_, require_absent(path_));
  published_ = true;
}

GrowingFile::GrowingFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(open_or_fail(path_, O_WRONLY | O_CREAT | O_NOFOLLOW)),
      size_(fs::file_size(path_)) {}

void GrowingFile::append(std::span<const std::byte> bytes) {
  write_or_fail(descriptor_, path_, size_, bytes);
  size_ += bytes.size();
}

void GrowingFile::clear() {
  empty_or_fail(descriptor_, path_);
  size_ = 0;
}

void GrowingFile::publish(const fs::path& name) const {
  flush_or_fail(descriptor_, path_);
  fs::rename(path_, name);
}

FileLock::FileLock(const fs::path& path, const std::function<void()>& before_waiting) : descriptor_(open_lock(path)) {
  if (::flock(descriptor_.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) before_waiting();
  while (::flock(descriptor_.number(), LOCK_EX) != 0) {
    if (errno != EINTR) fail("cannot lock {}: {}", path.string(), last_error());
  }
}

std::string read_text(const fs::path& path, size_t most_bytes) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const File file(path);
  if (file.size() > most_bytes) fail("{} is too large (over {} KiB)", path.string(), most_bytes >> 10);
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make the folder '{}': {}", folder.string(), error.message());
}

fs::path require_absent(const fs::path& path) {
  if (fs::exists(fs::symlink_status(path))) fail("{} already exists; remove it or choose another place", path.string());
  return path;
}

std::uint64_t file_system_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) fail("cannot examine {}: {}", path.string(), last_error());
  return status.st_dev;
}

}  // namespace headway::os
