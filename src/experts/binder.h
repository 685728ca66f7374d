#pragma once

#include <utility>
#include <vector>

#include "experts/layout.h"

namespace headway::experts {

/// Routes one pass's Experts ops through a cache, layer by layer.
class Binder {
 public:
  /// `arena` is device memory of `layout.bytes()`, which started as zeros.
  Binder(const Layout& layout, std::byte* arena) : layout_(layout), arena_(arena), bound_(layout.pools().size()) {}

  /// The two ops that do what `op` would, whose experts lie in pinned memory.
  std::pair<ops::LoadExperts, ops::Experts> bind(ops::Experts op);

 private:
  template <class T>
  [[nodiscard]] T* at(size_t offset) const {
    return reinterpret_cast<T*>(arena_ + offset);
  }

  const Layout& layout_;
  std::byte* arena_;
  std::vector<int> bound_;  // layers, for each pool
};

}  // namespace headway::experts
