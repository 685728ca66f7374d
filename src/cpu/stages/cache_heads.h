#pragma once

// A head's way into a cache of any format.

#include <cstddef>
#include <span>

#include "ops/kv_cache.h"

namespace headway::cpu {

/// Takes a head to the axes that `cache` is stored in, or back from them.
void change_axes(const ops::Cache& cache, std::span<float> head);

/// Stores `head` at `offset`, and spoils it.
void store_head(const ops::Cache& cache, size_t offset, std::span<float> head);

}  // namespace headway::cpu
