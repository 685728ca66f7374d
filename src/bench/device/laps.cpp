#include "bench/device/laps.h"

#include <algorithm>
#include <map>
#include <set>

namespace headway::bench {

Laps::Laps(size_t stages, size_t lead) : stages_(stages), lead_(lead) {
  std::set<Window> windows{{0, stages}};
  for (size_t stage = 0; stage < stages; ++stage) {
    if (opening(stage) < stage) windows.insert({opening(stage), stage});
    windows.insert({opening(stage), stage + 1});
  }
  for (const Window& window : windows) {
    const auto has_room = [&](const std::vector<Window>& run) { return run.back().end <= window.first; };
    const auto run = std::ranges::find_if(runs_, has_room);
    (run != runs_.end() ? *run : runs_.emplace_back()).push_back(window);
  }
}

/// Neighbours share their opening, so that a window serves two stages.
size_t Laps::opening(size_t stage) const {
  if (lead_ == 0) return stage;
  return stage < lead_ ? 0 : (stage / lead_ - 1) * lead_;
}

Laps::Times Laps::resolve(const std::vector<std::vector<double>>& seconds) const {
  std::map<Window, double> taken;  // an empty window reads as 0
  for (size_t run = 0; run < runs_.size(); ++run) {
    for (size_t index = 0; index < runs_[run].size(); ++index) taken[runs_[run][index]] = seconds[run][index];
  }
  Times times{.whole = taken[{0, stages_}]};
  for (size_t stage = 0; stage < stages_; ++stage) {
    times.stages.push_back(taken[{opening(stage), stage + 1}] - taken[{opening(stage), stage}]);
  }
  return times;
}

}  // namespace headway::bench
