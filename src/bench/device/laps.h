#pragma once

// How to learn each stage's time from whole runs of a program, each with few stamps.
//
// On a GPU a stage starts while the one before it runs, and a stamp between the two would end that. So a stage's time
// is how much later it ends than the stage before: the difference of two windows, in two runs, which open together at
// least `lead` stages earlier. Both pay alike for the stamp that opens them. With a lead of 0, every stage simply has a
// stamp on each side.

#include <vector>

#include "bench/device/stopwatch.h"

namespace headway::bench {

class Laps {
 public:
  Laps(size_t stages, size_t lead);

  /// The windows of each run, which do not overlap. One run has just the whole program.
  [[nodiscard]] const std::vector<std::vector<Window>>& runs() const { return runs_; }

  struct Times {
    std::vector<double> stages;
    double whole = 0;
  };
  /// From the time of each window of each run.
  [[nodiscard]] Times resolve(const std::vector<std::vector<double>>& seconds) const;

 private:
  [[nodiscard]] size_t opening(size_t stage) const;

  size_t stages_;
  size_t lead_;
  std::vector<std::vector<Window>> runs_;
};

}  // namespace headway::bench
