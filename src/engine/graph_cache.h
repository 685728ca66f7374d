#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "engine/tally.h"
#include "ops/device.h"

namespace headway::engine {

/// One lane's graphs for the latest few shapes of step. A graph takes memory on a card, so not every shape has one: the
/// graph that has gone unused for longest is updated to a new shape.
class GraphCache {
 public:
  static constexpr int kCapacity = 4;
  static constexpr int kCapacityWithDrafts = 1;  // for each number of them

  using MakeProgram = std::function<ops::Program(int shape)>;

  /// Records the first of the shapes, which count from 1 to `shapes`. That needs an idle device.
  GraphCache(ops::Device& device, MakeProgram make_program, int shapes, bool boundary_overlap, Tally& tally,
             int capacity = kCapacity);

  [[nodiscard]] bool has(int shape) const;
  [[nodiscard]] bool holds_all() const { return holds_all_; }

  /// None of these graphs may be in the queue. With boundary overlap, only a failed update waits for what else is.
  ops::Graph& get(int shape);
  /// The programs have changed, so each graph is updated before its next use.
  void outdate();

 private:
  struct Entry {
    int shape = 0;
    std::unique_ptr<ops::Graph> graph;
  };

  void rebuild(Entry& entry, int shape);
  std::unique_ptr<ops::Graph> record(const ops::Program& program);

  ops::Device& device_;
  MakeProgram make_program_;
  bool holds_all_;
  bool boundary_overlap_;
  Tally& tally_;
  std::vector<Entry> entries_;  // the last used first
};

}  // namespace headway::engine
