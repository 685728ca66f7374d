#include "engine/ple_rows.h"

#include <algorithm>

#include "base/parallel.h"
#include "os/limits.h"

namespace headway::engine {
namespace {

/// A cached row still takes advice and a miss of the CPU's caches, and the device waits for a prompt's first
/// chunk. So threads share a long read, if each gets this many rows.
constexpr size_t kLeastShare = 1024;

size_t most_readers() {
  static const int readers = std::clamp(os::usable_cores() / 2, 2, 8);
  return readers;
}

}  // namespace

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
  if (rows.size() < 2 * kLeastShare) return table.gather(rows, out);
  const size_t readers = std::min(rows.size() / kLeastShare, most_readers());
  parallel_for(readers, static_cast<int>(readers), [&](size_t reader) {
    const size_t first = rows.size() * reader / readers;
    const size_t end = rows.size() * (reader + 1) / readers;
    table.gather(std::span(rows).subspan(first, end - first), out + first * table.row_bytes());
  });
}

}  // namespace headway::engine
