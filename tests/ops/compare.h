#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "reference.h"
#include "reference_cache.h"
#include "rig.h"

namespace headway::op_test {

/// What is wrong with a result, if anything, in one line.
struct Fault {
  std::string text;
  std::optional<int> row;  // of the case, where the fault first shows
};

using Verdict = std::optional<Fault>;

/// Compares `got` with the first rows of `want`. See tolerances.h for the measure.
Verdict compare(const std::string& name, std::span<const float> got, const Table& want, double tolerance);
Verdict compare(const Output& got, const Table& want, double tolerance);

/// `cache` and `want` are each made of `parts` equal runs. Compares the last rows of each of `want`'s with those
/// at `places` in the cache's.
Verdict compare_cache(const std::string& name, const CacheCopy& cache, const Table& want, size_t parts,
                      std::span<const int> places);

/// Compares `got` with the first rows of `want`, bit for bit.
Verdict compare_bits(const Outputs& got, const Outputs& want);

}  // namespace headway::op_test
