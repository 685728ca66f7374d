#include "tables/page_plan.h"

#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

namespace headway::tables {
namespace {

TEST(PagePlan, CoversExactlyThePagesOfTheRowsWithRangesThatDoNotTouch) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const size_t page_bytes = size_t{16} << random() % 9;
    const RowLayout layout{.lead = random() % page_bytes, .row_bytes = 1 + random() % 200, .page_bytes = page_bytes};
    const std::uint32_t table_rows = 2U << random() % 31;
    std::vector<std::int32_t> rows(random() % (kMaxPlannedRows + 1));
    std::set<size_t> needed;
    for (std::int32_t& row : rows) {
      row = static_cast<std::int32_t>(random() % table_rows);
      for (size_t byte = 0; byte < layout.row_bytes; ++byte) {
        needed.insert(needed.end(), (layout.lead + row * layout.row_bytes + byte) / page_bytes);
      }
    }

    PageScratch scratch;
    std::vector<size_t> planned;
    for (const PageRange& range : plan_pages(layout, rows, scratch)) {
      ASSERT_LT(range.first, range.end);
      ASSERT_TRUE(planned.empty() || range.first > planned.back() + 1) << "round " << round;
      for (size_t page = range.first; page < range.end; ++page) planned.push_back(page);
    }
    ASSERT_EQ(planned, std::vector(needed.begin(), needed.end())) << "round " << round;
  }
}

}  // namespace
}  // namespace headway::tables
