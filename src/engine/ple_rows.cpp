#include "engine/ple_rows.h"

namespace headway::engine {

std::optional<PleReader> PleReader::of(const LoadedModel& loaded) {
  const auto& ple = loaded.model().ple;
  if (!ple) return std::nullopt;
  return PleReader{ple->hasher, *loaded.table()};
}

void PleReader::read(std::span<const Stretch> stretches, std::byte* out) const {
  std::vector<std::int32_t> rows;
  for (const auto& [tokens, needed] : stretches) {
    for (size_t position = tokens.size() - needed; position < tokens.size(); ++position) {
      rows.resize(rows.size() + hasher.rows_per_token());
      hasher.hash(tokens, position, &rows[rows.size() - hasher.rows_per_token()]);
    }
  }
  table.gather(rows, out);
}

}  // namespace headway::engine
