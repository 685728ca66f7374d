#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace headway::tables {

/// What the system was told will be needed. The linker sends its calls through the advice_spy file of that system.
inline struct AdviceLog {
  bool refuse = false;
  int calls = 0;
  std::vector<std::span<std::byte>> ranges;

  void add_call(void* start, size_t bytes) {
    ++calls;
    ranges.emplace_back(static_cast<std::byte*>(start), bytes);
  }

  /// For a system's own records of a start and a length.
  void add_batch(const auto& entries) {
    ++calls;
    for (const auto& [start, bytes] : entries) ranges.emplace_back(static_cast<std::byte*>(start), bytes);
  }
} advice;

}  // namespace headway::tables
