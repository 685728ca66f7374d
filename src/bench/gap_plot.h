#pragma once

#include <string>
#include <vector>

namespace headway::bench {

/// Token gaps on a logarithmic axis. Each line's gaps are spread evenly from `first_x` to `last_x`.
struct GapPlot {
  struct Line {
    std::string name;
    std::vector<double> gaps_ms;  // at least one
  };

  std::string x_label;
  double first_x = 0;
  double last_x = 0;
  std::vector<Line> lines;  // at least one
};

/// An `<svg>` element, whose size does not grow with the number of gaps.
std::string draw(const GapPlot& plot);

}  // namespace headway::bench
