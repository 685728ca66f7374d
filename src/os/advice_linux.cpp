#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "os/advice.h"
#include "os/native.h"

namespace headway::os {
namespace {

/// One MADV_WILLNEED reads no more than the larger of the disk's read-ahead window and its largest request, and still
/// reports success. This is the default window.
constexpr size_t kSureBytes = size_t{128} << 10;

constexpr size_t kMostPieces = 256;

bool advise(std::span<std::byte> pages, int advice) { return ::madvise(pages.data(), pages.size(), advice) == 0; }

/// The bytes that were advised, or -1. glibc wraps this call only from 2.36 on.
long advise_together(int process, std::span<const iovec> pieces) {
  return ::syscall(SYS_process_madvise, process, pieces.data(), pieces.size(), MADV_WILLNEED, 0U);
}

/// Negative where advise_together is refused, as older kernels and containers' filters do.
int open_own_process() {
  const auto process = static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0U));
  if (process < 0 || advise_together(process, {}) == 0) return process;
  ::close(process);
  return -1;
}

bool advise_pieces(std::span<const iovec> pieces) {
  static const int process = open_own_process();
  if (process < 0 || pieces.size() < 2) {  // a batch of one saves no call
    return std::ranges::all_of(pieces, [](const iovec& piece) {
      return advise({static_cast<std::byte*>(piece.iov_base), piece.iov_len}, MADV_WILLNEED);
    });
  }
  size_t bytes = 0;
  for (const iovec& piece : pieces) bytes += piece.iov_len;
  return std::cmp_equal(advise_together(process, pieces), bytes);
}

}  // namespace

bool advise_all_needed(std::span<const std::span<const std::byte>> ranges) {
  std::array<iovec, kMostPieces> pieces;
  size_t count = 0;
  for (const auto range : ranges) {
    const auto pages = native::from_page_start(range);
    for (size_t first = 0; first < pages.size(); first += kSureBytes) {
      pieces[count++] = {&pages[first], std::min(kSureBytes, pages.size() - first)};
      if (count < pieces.size()) continue;
      if (!advise_pieces(pieces)) return false;
      count = 0;
    }
  }
  return advise_pieces(std::span(pieces).first(count));
}

void native::advise_random(std::span<const std::byte> bytes) { advise(from_page_start(bytes), MADV_RANDOM); }

void native::advise_huge(std::span<const std::byte> bytes) { advise(from_page_start(bytes), MADV_HUGEPAGE); }

void native::drop_from_cache(int file, std::uint64_t offset, std::uint64_t bytes) {
  if (bytes == 0) return;  // to the system, 0 means "up to the end"
  ::posix_fadvise(file, static_cast<off_t>(offset), static_cast<off_t>(bytes), POSIX_FADV_DONTNEED);
}

}  // namespace headway::os
