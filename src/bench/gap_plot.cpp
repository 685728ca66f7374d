#include "bench/gap_plot.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "bench/markup.h"
#include "bench/statistics.h"

namespace headway::bench {
namespace {

constexpr int kWidth = 520;
constexpr int kHeight = 280;
constexpr double kLeft = 56;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 32;
constexpr double kBottom = kHeight - 44;
constexpr size_t kMostPoints = 512;

// Okabe and Ito's, which colour-blind readers can tell apart.
constexpr auto kColours = std::to_array<std::string_view>({"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"});

/// Round values, 1, 2 and 5 in each decade, from just below the gaps to just above them.
std::vector<double> choose_ticks(const GapPlot& plot) {
  constexpr double kShortestMs = 0.001;
  double least = std::numeric_limits<double>::max();
  double most = kShortestMs;
  for (const GapPlot::Line& line : plot.lines) {
    const Spread spread(line.gaps_ms);
    // Tokens that arrive together have a gap of 0, which would stretch the axis without end.
    least = std::min(least, std::max({spread.least, spread.median / 4, kShortestMs}));
    most = std::max(most, spread.most);
  }
  std::vector<double> ticks;
  for (int decade = -3;; ++decade) {
    for (const double step : {1, 2, 5}) {
      const double tick = step * std::pow(10.0, decade);
      if (tick <= least) ticks.clear();
      ticks.push_back(tick);
      if (tick > most) return ticks;
    }
  }
}

double height_of(double ms, const std::vector<double>& ticks) {
  const double share = std::log(std::max(ms, ticks.front()) / ticks.front()) / std::log(ticks.back() / ticks.front());
  return std::lerp(kBottom, kTop, share);
}

std::string label(double x, double y, std::string_view anchor, std::string_view text,
                  std::string_view colour = "#444") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}" fill="{}">{}</text>)", x, y, anchor, colour,
                     escaped(text));
}

std::string draw_axes(const GapPlot& plot, const std::vector<double>& ticks) {
  constexpr int kColumns = 4;
  std::string svg = label(4, kTop - 16, "start", "gap, ms");
  for (const double tick : ticks) {
    const double y = height_of(tick, ticks);
    svg += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y, kRight);
    svg += label(kLeft - 8, y + 4, "end", fmt::format("{:g}", tick));
  }
  for (int column = 0; column <= kColumns; ++column) {
    const double share = static_cast<double>(column) / kColumns;
    const double value = std::lerp(plot.first_x, plot.last_x, share);
    svg += label(std::lerp(kLeft, kRight, share), kBottom + 16, "middle", fmt::format("{:.0f}", value));
  }
  return svg + label((kLeft + kRight) / 2, kHeight - 8, "middle", plot.x_label);
}

/// Where a point stands for several gaps it shows the longest, so that no stall is lost.
std::string draw_line(const std::vector<double>& gaps, const std::vector<double>& ticks, std::string_view colour) {
  const size_t count = std::clamp<size_t>(gaps.size(), 2, kMostPoints);
  std::string points;
  for (size_t point = 0; point < count; ++point) {
    const size_t first = point * gaps.size() / count;
    const size_t end = std::max((point + 1) * gaps.size() / count, first + 1);
    const double longest = *std::max_element(gaps.data() + first, gaps.data() + end);
    const double x = std::lerp(kLeft, kRight, static_cast<double>(point) / static_cast<double>(count - 1));
    points += fmt::format("{:.1f},{:.1f} ", x, height_of(longest, ticks));
  }
  return fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="1.3" stroke-linejoin="round"/>)",
                     points, colour);
}

}  // namespace

std::string draw(const GapPlot& plot) {
  constexpr double kLegendStep = 84;
  const std::vector<double> ticks = choose_ticks(plot);
  std::string svg = draw_axes(plot, ticks);
  for (size_t i = 0; i < plot.lines.size(); ++i) {
    const std::string_view colour = kColours[i % kColours.size()];
    svg += draw_line(plot.lines[i].gaps_ms, ticks, colour);
    svg +=
        label(kLeft + 16 + kLegendStep * static_cast<double>(i), kTop - 16, "start", "● " + plot.lines[i].name, colour);
  }
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Token gaps by {}" font-size="12">{}</svg>)",
                     kWidth, kHeight, escaped(plot.x_label), svg);
}

}  // namespace headway::bench
