#pragma once

// Which positions of a cache the host looks at, and where it finds them.

#include <algorithm>
#include <vector>

#include "memory.h"
#include "ops/operands.h"

namespace headway::op_test {

inline ops::Pages on_host(const Memory& host, const ops::Pages& pages) {
  return {host.initial(pages.table), pages.per_sequence, pages.count};
}

/// Where the first sequence's entries from `begin` up to `end` lie, in a cache with one for every `stride` positions.
inline std::vector<int> places(const Memory& host, const ops::Pages& pages, int begin, int end, int stride = 1) {
  std::vector<int> places;
  for (int entry = begin; entry < end; ++entry)
    places.push_back(on_host(host, pages).place(0, entry * stride) / stride);
  return places;
}

inline int earliest_seen(int window, int position) { return window > 0 ? std::max(0, position + 1 - window) : 0; }

}  // namespace headway::op_test
