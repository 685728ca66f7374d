#pragma once

// Caches as ops/kv_cache.h describes them, read one value at a time.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "memory.h"
#include "ops/attention.h"

namespace headway::op_test {

/// What a cache holds on the device at this moment.
class CacheCopy {
 public:
  CacheCopy(const Memory& memory, const ops::Cache& cache, size_t size);
  /// `cache` is one of the op's.
  CacheCopy(const Memory& memory, const ops::Attention& op, const ops::Cache& cache)
      : CacheCopy(memory, cache, static_cast<size_t>(op.kv_heads) * op.pages.positions() * op.head_size) {}

  [[nodiscard]] double operator[](size_t index) const;

  const quant::Format format;
  const size_t size;  // in values

 private:
  std::vector<std::uint8_t> codes_;
  std::vector<ops::Half> scales_;
};

/// Takes a head to the axes that `cache` is stored in, or back from them.
void change_axes(const ops::Cache& cache, std::span<double> head);

}  // namespace headway::op_test
