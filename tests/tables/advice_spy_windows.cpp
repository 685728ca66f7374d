#include <gtest/gtest.h>
#include <windows.h>

#include <cstdlib>
#include <string_view>

#include "tables/advice_spy.h"
#include "tables/gather.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" decltype(&::GetProcAddress) __real___imp_GetProcAddress;

namespace headway::tables {
namespace {

template <class To>
To retype(auto* function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

bool is_prefetch_hidden = false;
decltype(&::PrefetchVirtualMemory) real_prefetch = nullptr;

BOOL WINAPI prefetch(HANDLE process, ULONG_PTR count, WIN32_MEMORY_RANGE_ENTRY* entries, ULONG flags) {
  advice.add_batch(std::span(entries, count));
  return advice.refuse ? FALSE : real_prefetch(process, count, entries, flags);
}

FARPROC WINAPI look_up(HMODULE module, const char* name) {
  const FARPROC found = __real___imp_GetProcAddress(module, name);
  if (found == nullptr || std::string_view(name) != "PrefetchVirtualMemory") return found;
  real_prefetch = retype<decltype(real_prefetch)>(found);
  return is_prefetch_hidden ? nullptr : retype<FARPROC>(&prefetch);
}

TEST_F(Gather, AdvisesABatchOfRowsInOneCall) {
  expect_right_rows(lazy(true), {0, kRows / 2, kRows - 1});
  EXPECT_EQ(advice.calls, 1);
  EXPECT_EQ(advice.ranges.size(), 3);
}

// In a new process, since the function is looked up once.
TEST(OldWindowsDeathTest, RowsAreReadOnDemand) {
  struct Old : Gather {
    void TestBody() override {
      expect_right_rows(lazy(true), random_rows(3000));
      EXPECT_FALSE(os::advise_needed(os::Mapping(file(), 0, 1).bytes()));
      EXPECT_EQ(advice.calls, 0);
    }
  };
  const auto run = [] {
    is_prefetch_hidden = true;
    Old().TestBody();
    std::exit(testing::Test::HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace headway::tables

extern "C" {
// NOLINTNEXTLINE(bugprone-reserved-identifier)
decltype(&::GetProcAddress) __wrap___imp_GetProcAddress = headway::tables::look_up;
}
