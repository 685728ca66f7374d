#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace headway::tables {

inline constexpr size_t kMaxPlannedRows = 256;

/// How a table lies across pages.
struct RowLayout {
  size_t lead = 0;  // bytes of the first page that come before row 0
  size_t row_bytes = 0;
  size_t page_bytes = 0;
};

/// Pages `first` up to but not including `end`, where page 0 holds the table's first byte.
struct PageRange {
  size_t first;
  size_t end;
};

using PageScratch = std::array<PageRange, kMaxPlannedRows>;

/// Exactly the pages that hold `rows`, of which there are at most kMaxPlannedRows, as ascending ranges that do not
/// touch.
std::span<const PageRange> plan_pages(const RowLayout& layout, std::span<const std::int32_t> rows,
                                      PageScratch& scratch);

}  // namespace headway::tables
