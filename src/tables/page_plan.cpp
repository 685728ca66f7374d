#include "tables/page_plan.h"

#include <algorithm>

#include "base/portable.h"

namespace headway::tables {

std::span<const PageRange> plan_pages(const RowLayout& layout, std::span<const std::int32_t> rows,
                                      PageScratch& scratch) {
  for (size_t i = 0; i < rows.size(); ++i) {
    const size_t start = layout.lead + static_cast<size_t>(rows[i]) * layout.row_bytes;
    scratch.at(i) = {start / layout.page_bytes, ceil_div(start + layout.row_bytes, layout.page_bytes)};
  }
  const auto ranges = std::span(scratch).first(rows.size());
  std::ranges::sort(ranges, {}, &PageRange::first);
  size_t count = 0;
  for (const PageRange range : ranges) {
    if (count > 0 && range.first <= ranges[count - 1].end) {
      ranges[count - 1].end = std::max(ranges[count - 1].end, range.end);
    } else {
      ranges[count++] = range;
    }
  }
  return ranges.first(count);
}

}  // namespace headway::tables
