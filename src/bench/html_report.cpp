#include <fmt/format.h>

#include <algorithm>

#include "bench/figures.h"
#include "bench/gap_plot.h"
#include "bench/markup.h"
#include "bench/reports.h"
#include "bench/summary.h"

namespace headway::bench {
namespace {

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 14px/1.4 system-ui, sans-serif; color: #222; background: #fff; max-width: 1080px; margin: auto; padding: 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 1.8em }
table { display: block; overflow-x: auto; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid #ddd; text-align: left; vertical-align: top }
th, .figures td { white-space: nowrap }
.figures th { white-space: normal; vertical-align: bottom }
.figure { text-align: right }
svg { width: 520px; max-width: 100% }
</style>
)";

std::string element(std::string_view tag, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, attributes, escaped(text));
}

std::string lay_out(const Summary::Table& table) {
  std::string html = element("h2", table.title) + "\n<table class=\"figures\">\n";
  for (const auto& row : table.rows) {
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_label = i < Summary::Table::kLabelColumns;
      html += element(&row == &table.rows.front() ? "th" : "td", row[i], is_label ? "" : R"( class="figure")");
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

/// Every setup's gaps for the kind of request that `example` has.
std::string plot_gaps(const Series& example, const Results& results) {
  const std::string_view where = results.workload.streams > 1 ? "stream of the first repeat" : "repeat";
  GapPlot in_order{fmt::format("token, in the first {}", where), 2,
                   static_cast<double>(results.workload.output_tokens)};
  GapPlot sorted{"percentile, over all repeats", 0, 100};
  for (const Series& series : results.series) {
    if (series.kind != example.kind || series.table != example.table) continue;
    in_order.lines.push_back({series.setup, series.repeats.front().streams.front().gaps_ms()});
    std::vector<double>& all = sorted.lines.emplace_back(GapPlot::Line{series.setup}).gaps_ms;
    for (const Sample& sample : series.repeats) std::ranges::copy(gaps_ms(sample), std::back_inserter(all));
    std::ranges::sort(all);
  }
  const std::string title = labelled("Token gaps: " + request_label(example), results.stand_in);
  return fmt::format("{}\n{}\n{}\n", element("h2", title), draw(in_order), draw(sorted));
}

}  // namespace

std::string html_report(const Results& results) {
  std::string plots;
  for (const Series& series : results.series) {
    if (series.setup == results.servers.front().setup) plots += plot_gaps(series, results);
  }
  return html_report(summarise(results), plots);
}

std::string html_report(const Summary& summary, std::string_view plots) {
  std::string html = fmt::format("{}{}\n{}\n", kHead, element("title", summary.title), element("h1", summary.title));
  for (const std::string& note : summary.notes) html += element("p", note) + '\n';
  html += "<table>\n";
  for (const auto& [name, value] : summary.facts) {
    html += fmt::format("<tr>{}{}</tr>\n", element("th", name), element("td", value));
  }
  html += "</table>\n";
  for (const Summary::Table& table : summary.tables) html += lay_out(table);
  return html.append(plots) + "</html>\n";
}

}  // namespace headway::bench
