#include <sys/mman.h>
#include <unistd.h>

#include <limits>

#include "base/error.h"
#include "base/portable.h"
#include "os/last_error.h"
#include "os/memory.h"

namespace headway::os {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

bool advise(std::span<const std::byte> bytes, int advice) {
  const size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page_size();
  return ::madvise(const_cast<std::byte*>(bytes.data() - lead), lead + bytes.size(), advice) == 0;
}

}  // namespace

size_t page_size() {
  static const size_t size = ::sysconf(_SC_PAGESIZE);
  return size;
}

void Unmap::operator()(std::byte* start) const { ::munmap(start, bytes); }

Mapping::Mapping(const File& file, std::uint64_t offset, size_t bytes) {
  if (bytes == 0 || offset > file.size() || bytes > file.size() - offset) {
    fail("cannot map {} bytes at {} of {}, which has {}", bytes, offset, file.path().string(), file.size());
  }
  const size_t lead = offset % page_size();
  void* start =
      ::mmap(nullptr, lead + bytes, PROT_READ, MAP_SHARED, file.descriptor(), static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) fail("cannot map {}: {}", file.path().string(), last_error());
  pages_ = Pages(static_cast<std::byte*>(start), {lead + bytes});
  bytes_ = {pages_.get() + lead, bytes};
}

void Mapping::lock() const {
  if (::mlock(bytes_.data(), bytes_.size()) != 0) {
    fail("cannot lock {} bytes in RAM: {}; raise the limit that `ulimit -l` shows", bytes_.size(), last_error());
  }
}

void Mapping::advise_random() const { advise(bytes_, MADV_RANDOM); }

bool advise_needed(std::span<const std::byte> bytes) { return advise(bytes, MADV_WILLNEED); }

HugeMemory::HugeMemory(size_t bytes) {
  if (bytes > std::numeric_limits<size_t>::max() / 2) fail("cannot allocate {} bytes of RAM", bytes);
  const size_t padded = bytes + kHugePage;
  void* start = ::mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail("cannot allocate {} bytes of RAM: {}", bytes, last_error());
  pages_ = Pages(static_cast<std::byte*>(start), {padded});
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  bytes_ = {pages_.get() + (round_up(address, kHugePage) - address), bytes};
  advise(bytes_, MADV_HUGEPAGE);
}

}  // namespace headway::os
