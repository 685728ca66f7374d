#include "engine/paths.h"

#include <fmt/core.h>

#include "engine/sequence.h"

namespace headway::engine {
namespace {

constexpr std::string_view kNoTable = "the model has no PLE table";

Path lazy_table(const Options& options, const tables::Table* table) {
  constexpr std::string_view kName = "lazy_table";
  if (table == nullptr) return {kName, false, kNoTable};
  const std::string size = fmt::format("PLE table: {} MiB, ", table->rows() * table->row_bytes() >> 20);
  if (table->is_lazy()) return {kName, true, "", size + "lazy (rows are read from the file as they are needed)"};
  const bool refused = options.lazy_mode == models::LazyMode::off;
  return {kName, false, refused ? "--lazy-mode is off" : "the table is small, and --lazy-mode is auto",
          size + "resident"};
}

Path ple_prefetch(const Options& options, const tables::Table* table) {
  constexpr std::string_view kName = "ple_prefetch";
  if (table == nullptr || !table->is_lazy()) {
    const std::string_view reason = table == nullptr ? kNoTable : "the table is not lazy";
    return {kName, false, reason,
            options.ple_prefetch ? fmt::format("PLE prefetch has nothing to do: {}", reason) : ""};
  }
  if (table->prefetches()) return {kName, true, "", "PLE prefetch enabled"};
  return {kName, false, "--ple-prefetch is off",
          "PLE prefetch is off; --ple-prefetch makes a cold table several times faster"};
}

Path decode_overlap(const Sequence& sequence) {
  constexpr std::string_view kName = "decode_overlap";
  if (sequence.overlaps()) return {kName, true, "", "decode overlap enabled"};
  return {kName, false, "--decode-overlap is off", "decode overlap is off; --decode-overlap turns it on"};
}

Path staged_inputs(const Sequence& sequence, const tables::Table* table, const Path& overlap) {
  constexpr std::string_view kName = "staged_inputs";
  if (sequence.stages_inputs()) return {kName, true, "", "Flash Next staged inputs enabled"};
  return {kName, false, table == nullptr ? kNoTable : overlap.reason};
}

Path staged_prefetch(const Path& staging, const Path& prefetch) {
  constexpr std::string_view kName = "staged_prefetch";
  if (staging.active && prefetch.active) return {kName, true, "", "staged PLE prefetch enabled"};
  return {kName, false, staging.active ? prefetch.reason : staging.reason};
}

}  // namespace

std::vector<Path> list_paths(const Options& options, const LoadedModel& loaded, const Sequence& sequence) {
  const tables::Table* table = loaded.table();
  const Path prefetch = ple_prefetch(options, table);
  const Path overlap = decode_overlap(sequence);
  const Path staging = staged_inputs(sequence, table, overlap);
  return {lazy_table(options, table), prefetch, overlap, staging, staged_prefetch(staging, prefetch)};
}

}  // namespace headway::engine
