#include "tables/table.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cerrno>
#include <random>
#include <set>
#include <vector>

#include "support/fails_with.h"
#include "support/temp_folder.h"

namespace {

struct AdviceLog {
  bool refuse = false;
  std::vector<std::span<std::byte>> ranges;
} advice;

}  // namespace

// The linker sends the program's calls of madvise here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __real_madvise(void* start, size_t bytes, int kind);
extern "C" int __wrap_madvise(void* start, size_t bytes, int kind) {
  if (kind == MADV_WILLNEED) advice.ranges.emplace_back(static_cast<std::byte*>(start), bytes);
  if (!advice.refuse) return __real_madvise(start, bytes, kind);
  errno = EAGAIN;
  return -1;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace headway::tables {
namespace {

using Rows = std::vector<std::int32_t>;

constexpr size_t kRowBytes = 90;
constexpr std::int32_t kRows = 40'000;
constexpr size_t kTableBytes = kRows * kRowBytes;
constexpr size_t kOffset = 100'192;  // aligned to 32 bytes only; other data lies before and after

class Gather : public testing::Test {
 protected:
  Gather() {
    advice = {};
    for (std::byte& byte : contents_) byte = std::byte(random_());
    os::OutputFile output(folder_ / "shard");
    output.write(0, contents_);
    output.publish();
    file_.emplace(folder_ / "shard");
  }

  [[nodiscard]] Table resident() const { return {std::span(contents_).subspan(kOffset, kTableBytes), kRowBytes}; }
  [[nodiscard]] Table lazy(bool prefetch) const { return {*file_, kOffset, kTableBytes, kRowBytes, prefetch}; }

  Rows random_rows(size_t count) {
    Rows rows(count);
    for (std::int32_t& row : rows) row = static_cast<std::int32_t>(random_() % kRows);
    return rows;
  }

  static std::int32_t row_across_pages() {
    return static_cast<std::int32_t>((50 * os::page_size() - kOffset - 1) / kRowBytes);
  }

  void expect_right_rows(const Table& table, const Rows& rows) const {
    std::vector<std::byte> expected;
    for (const std::int32_t row : rows) {
      std::copy_n(&contents_[kOffset + row * kRowBytes], kRowBytes, std::back_inserter(expected));
    }
    expected.push_back(std::byte{0xa5});
    std::vector<std::byte> out(expected.size(), expected.back());
    table.gather(rows, out.data());
    EXPECT_TRUE(out == expected) << rows.size() << " rows";
  }

  static std::set<size_t> pages_of(const Rows& rows) {
    std::set<size_t> pages;
    for (const std::int32_t row : rows) {
      const size_t start = kOffset + row * kRowBytes;
      pages.insert({start / os::page_size(), (start + kRowBytes - 1) / os::page_size()});
    }
    return pages;
  }

  [[nodiscard]] std::set<size_t> cached_pages() const {
    const os::Mapping whole(*file_, 0, file_->size());
    std::vector<unsigned char> flags(file_->size() / os::page_size() + 1);
    EXPECT_EQ(::mincore(const_cast<std::byte*>(whole.bytes().data()), file_->size(), flags.data()), 0);
    std::set<size_t> pages;
    for (size_t page = 0; page < flags.size(); ++page) {
      if ((flags[page] & 1) != 0) pages.insert(page);
    }
    return pages;
  }

  [[nodiscard]] bool make_cold() const {
    file_->drop_from_cache(0, file_->size());
    return cached_pages().empty();
  }

 private:
  support::TempFolder folder_;
  std::mt19937 random_{1};
  std::vector<std::byte> contents_ = std::vector<std::byte>(kOffset + kTableBytes + 100'000);
  std::optional<os::File> file_;
};

TEST_F(Gather, CopiesTheSameRowsInEveryMode) {
  for (const Table& table : {resident(), lazy(false), lazy(true)}) {
    expect_right_rows(table, {kRows - 1, 0, row_across_pages(), 7, 7, 6});
    for (const size_t count : {0, 1, 256, 257, 3000}) expect_right_rows(table, random_rows(count));
    EXPECT_EQ(table.rows_read(), 6 + 1 + 256 + 257 + 3000);
  }
}

TEST_F(Gather, AdvisesOnlyALazyTableWithPrefetchOn) {
  expect_right_rows(resident(), random_rows(16));
  expect_right_rows(lazy(false), random_rows(16));
  EXPECT_TRUE(advice.ranges.empty());
}

TEST_F(Gather, AdvisesBothPagesOfARowThatCrossesAndJoinsNeighbours) {
  const std::int32_t row = row_across_pages();
  expect_right_rows(lazy(true), {row});
  expect_right_rows(lazy(true), {row + 1, row - 1, row + 1});
  ASSERT_EQ(advice.ranges.size(), 2);
  for (const auto& range : advice.ranges) EXPECT_EQ(range.size(), 2 * os::page_size());
}

TEST_F(Gather, AdvisesEveryRowOfALongGather) {
  Rows rows(5000, 0);
  rows.back() = kRows - 1;
  expect_right_rows(lazy(true), rows);
  ASSERT_FALSE(advice.ranges.empty());
  const auto last = advice.ranges.back();
  const size_t pages = (last.data() + last.size() - advice.ranges.front().data()) / os::page_size();
  EXPECT_EQ(pages, *pages_of(rows).rbegin() - *pages_of(rows).begin() + 1);
}

TEST_F(Gather, ReadsOnDemandOnceAdviceFails) {
  advice.refuse = true;
  expect_right_rows(lazy(true), random_rows(3000));
  EXPECT_EQ(advice.ranges.size(), 1);
}

TEST_F(Gather, ARowOutsideTheTableIsRefusedBeforeAnyAdvice) {
  for (const Table& table : {resident(), lazy(true)}) {
    EXPECT_FAILS_WITH(table.gather(Rows{0, kRows}, nullptr), "row 40000 is not in a table of 40000 rows");
    EXPECT_FAILS_WITH(table.gather(Rows{0, -1}, nullptr), "row -1");
    EXPECT_EQ(table.rows_read(), 0);
  }
  EXPECT_TRUE(advice.ranges.empty());
  EXPECT_FAILS_WITH(Table(std::vector<std::byte>(100), kRowBytes), "cannot have rows of 90");
}

TEST_F(Gather, BringsInOnlyThePagesOfItsRows) {
  Rows rows = random_rows(40);
  rows.insert(rows.end(), {0, kRows - 1, row_across_pages()});
  for (const bool prefetch : {false, true}) {
    if (!make_cold()) GTEST_SKIP() << "this file system keeps its files in memory";
    const Table table = lazy(prefetch);
    EXPECT_TRUE(cached_pages().empty());
    expect_right_rows(table, rows);
    EXPECT_EQ(cached_pages(), pages_of(rows));
  }
}

}  // namespace
}  // namespace headway::tables
