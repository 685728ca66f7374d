#include "engine/graph_cache.h"

#include <algorithm>
#include <utility>

namespace headway::engine {

GraphCache::GraphCache(ops::Device& device, MakeProgram make_program, int shapes, bool boundary_overlap, Tally& tally,
                       int capacity)
    : device_(device),
      make_program_(std::move(make_program)),
      holds_all_(shapes <= capacity),
      boundary_overlap_(boundary_overlap),
      tally_(tally) {
  for (int shape = 1; shape <= std::min(shapes, capacity); ++shape) {
    entries_.push_back({shape, record(make_program_(shape))});
  }
}

bool GraphCache::has(int shape) const { return std::ranges::count(entries_, shape, &Entry::shape) > 0; }

ops::Graph& GraphCache::get(int shape) {
  if (has(shape)) {
    tally_.update([](StepCounts& counts) { ++counts.graph_reuses; });
  } else {
    rebuild(entries_.back(), shape);
  }
  const auto found = std::ranges::find(entries_, shape, &Entry::shape);
  std::rotate(entries_.begin(), found, found + 1);
  return *entries_.front().graph;
}

void GraphCache::outdate() {
  for (Entry& entry : entries_) entry.shape = 0;
}

void GraphCache::rebuild(Entry& entry, int shape) {
  if (!boundary_overlap_) {
    device_.synchronize();
    tally_.update([](StepCounts& counts) { ++counts.boundary_waits.overlap_off; });
  }
  const ops::Program program = make_program_(shape);
  // If what follows throws, the entry is left empty.
  std::unique_ptr<ops::Graph> graph = std::exchange(entry, {}).graph;
  if (graph && graph->update(program)) {
    tally_.update([](StepCounts& counts) { ++counts.graph_updates; });
  } else {
    device_.synchronize();
    tally_.update([](StepCounts& counts) { ++counts.boundary_waits.failed_update; });
    graph = record(program);
  }
  entry = {shape, std::move(graph)};
}

std::unique_ptr<ops::Graph> GraphCache::record(const ops::Program& program) {
  tally_.update([](StepCounts& counts) { ++counts.graphs_recorded; });
  return device_.record(program);
}

}  // namespace headway::engine
