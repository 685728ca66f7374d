#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstdlib>

#include "os/advice.h"
#include "tables/advice_spy.h"
#include "tables/gather.h"

namespace headway::tables {
namespace {

/// The suite runs a second time with this variable, since the system is asked only once.
bool refuses_batches() { return std::getenv("HEADWAY_TEST_REFUSE_BATCHES") != nullptr; }

bool system_takes_batches = false;

int fail_with(int error) {
  errno = error;
  return -1;
}

TEST_F(Gather, AdvisesABatchOfRowsInOneCallIfTheSystemAllows) {
  expect_right_rows(lazy(true), {0, kRows / 2, kRows - 1});
  EXPECT_EQ(advice.calls, system_takes_batches ? 1 : 3);
  EXPECT_EQ(advice.ranges.size(), 3);
}

TEST_F(Gather, AdvisesEachRangeOnceHoweverManyThereAre) {
  const os::Mapping mapping(file(), 0, file().size());
  const size_t pages = file().size() / os::page_size();
  for (const size_t count : {0, 1, 255, 256, 257, 600}) {
    std::vector<std::span<const std::byte>> ranges(count);
    for (size_t i = 0; i < count; ++i) ranges[i] = mapping.bytes().subspan(i % pages * os::page_size(), 1 + i % 7);
    advice = {};
    EXPECT_TRUE(os::advise_all_needed(ranges));
    EXPECT_TRUE(std::ranges::equal(advice.ranges, ranges, [](auto got, auto wanted) {
      return got.data() == wanted.data() && got.size() == wanted.size();
    })) << count;
  }
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)
extern "C" int __real_madvise(void* start, size_t bytes, int kind);
extern "C" int __wrap_madvise(void* start, size_t bytes, int kind) {
  if (kind == MADV_WILLNEED) advice.add_call(start, bytes);
  return advice.refuse ? fail_with(EAGAIN) : __real_madvise(start, bytes, kind);
}

// The arguments are named for process_madvise. Those of any other call pass through in the same registers.
extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long process, const iovec* pieces, size_t count, long kind, long flags,
                               long last) {
  const auto real = [&] { return __real_syscall(number, process, pieces, count, kind, flags, last); };
  if (number != SYS_process_madvise) return real();
  if (refuses_batches()) return fail_with(EPERM);
  if (count == 0) {
    system_takes_batches = real() == 0;
    return system_takes_batches ? 0 : -1;
  }
  advice.add_batch(std::span(pieces, count));
  return advice.refuse ? static_cast<long>(pieces[0].iov_len) : real();  // as if the second range had failed
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming, misc-use-internal-linkage)

}  // namespace headway::tables
