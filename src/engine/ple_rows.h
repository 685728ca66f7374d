#pragma once

#include <optional>
#include <span>
#include <vector>

#include "engine/loaded_model.h"
#include "tables/table.h"

namespace headway::engine {

/// Consecutive tokens whose PLE rows are needed, after a few that give the n-grams their start.
struct Stretch {
  std::vector<Token> tokens;
  size_t needed = 1;
};

/// Reads tokens' rows from the PLE table.
struct PleReader {
  const tables::NgramHasher& hasher;
  const tables::Table& table;

  /// Nothing if the model has no table.
  static std::optional<PleReader> of(const LoadedModel& loaded);

  /// Writes the rows of one stretch after another.
  void read(std::span<const Stretch> stretches, std::byte* out) const;
};

}  // namespace headway::engine
