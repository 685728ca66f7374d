#include "bench/device/profile_report.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "bench/figures.h"
#include "bench/report_json.h"

namespace headway::bench {
namespace {

/// Some stages of a pass, taken together.
struct Line {
  std::string_view name;
  int count = 0;
  StageWork counted;
  std::vector<double> rounds;  // seconds

  void add(const PassProfile& pass, size_t stage) {
    const auto& [work, formats] = pass.stages[stage].counted;
    ++count;
    counted.work += work;
    counted.formats.insert(formats.begin(), formats.end());
    rounds.resize(pass.rounds.size());
    for (size_t round = 0; round < rounds.size(); ++round) rounds[round] += pass.rounds[round].stages[stage];
  }

  [[nodiscard]] double seconds() const { return quantile(rounds, 0.5); }
  /// Half of the rounds lie this near to the median, or about.
  [[nodiscard]] double scatter() const { return (quantile(rounds, 0.75) - quantile(rounds, 0.25)) / 2; }
  /// Nothing if there is no such work, or if noise has swallowed the time.
  [[nodiscard]] std::optional<double> rate(double amount, double unit) const {
    return amount > 0 && seconds() > 0 ? std::optional(amount / seconds() / unit) : std::nullopt;
  }
  [[nodiscard]] std::vector<std::string> formats() const {
    std::vector<std::string> names;
    for (const quant::Format format : counted.formats) names.push_back(quant::name(format));
    std::ranges::sort(names);
    return names;
  }
};

struct Lines {
  std::vector<Line> kinds;  // in the order in which they first run
  Line sum{"Sum of the stages"};
  Line whole{"Whole pass"};

  explicit Lines(const PassProfile& pass) {
    for (size_t stage = 0; stage < pass.stages.size(); ++stage) {
      const std::string_view kind = pass.stages[stage].kind;
      const auto found = std::ranges::find(kinds, kind, &Line::name);
      (found != kinds.end() ? *found : kinds.emplace_back(Line{kind})).add(pass, stage);
    }
    // Of the medians, so that it checks the figures that are shown.
    sum.rounds = {0};
    for (const Line& kind : kinds) {
      sum.count += kind.count;
      sum.counted.work += kind.counted.work;
      sum.rounds.front() += kind.seconds();
    }
    whole.count = sum.count;
    whole.counted = sum.counted;
    for (const Laps::Times& round : pass.rounds) whole.rounds.push_back(round.whole);
  }
};

std::string title_of(const PassProfile& pass) {
  if (pass.phase == ops::Phase::prefill) return fmt::format("Prefill chunk of {} rows", pass.rows);
  const std::string drafts = pass.rows > pass.streams ? fmt::format(" with {} rows", pass.rows) : "";
  return fmt::format("Decode step of {} stream{}{}, at positions {} to {}", pass.streams, pass.streams == 1 ? "" : "s",
                     drafts, pass.first_position, pass.end_position);
}

std::vector<std::string> cells(const Line& line, const Line& whole, const Profile& profile) {
  const auto percent = [](std::optional<double> share) { return share ? fmt::format("{:.1f}%", 100 * *share) : "-"; };
  const auto [bytes, operations] = line.counted.work;
  return {std::string(line.name),
          fmt::to_string(fmt::join(line.formats(), " ")),
          std::to_string(line.count),
          to_text(1e6 * line.seconds(), 1),
          line.rounds.size() > 1 ? to_text(1e6 * line.scatter(), 1) : "-",
          to_text(1e6 * line.seconds() / line.count, 1),
          percent(line.seconds() / whole.seconds()),
          bytes > 0 ? to_text(bytes / 1e6, 2) : "-",
          to_text(line.rate(bytes, 1e9), 1),
          percent(line.rate(bytes, profile.bytes.rate)),
          to_text(line.rate(operations, 1e9), 0),
          percent(line.rate(operations, profile.operations.rate))};
}

Summary::Table tabulate(const PassProfile& pass, const Profile& profile) {
  Summary::Table table{
      labelled(title_of(pass), profile.stand_in),
      {{"Stage", "Formats", "Count", "µs", "±", "µs each", "Of whole", "MB", "GB/s", "Of peak", "GFLOP/s", "Of peak"}}};
  const Lines lines(pass);
  for (const Line& line : lines.kinds) table.rows.push_back(cells(line, lines.whole, profile));
  for (const Line& line : {lines.sum, lines.whole}) table.rows.push_back(cells(line, lines.whole, profile));
  return table;
}

Summary summarise(const Profile& profile) {
  Summary summary{
      .title = "Headway profile: " + profile.model,
      .facts = {{"Device", profile.device},
                {"Driver", profile.driver.empty() ? "-" : profile.driver},
                {"Peak bandwidth", fmt::format("{:.1f} GB/s ({})", profile.bytes.rate / 1e9, profile.bytes.source)},
                {"Peak arithmetic",
                 fmt::format("{:.0f} GFLOP/s ({})", profile.operations.rate / 1e9, profile.operations.source)},
                {"Lead", std::to_string(profile.lead)}},
      .notes = {"Times are medians on the device's clock; ± is half the distance between the quartiles.",
                "The whole pass is timed on its own, without stamps inside. The nearer the sum is to it, the more the "
                "stages' times can be trusted.",
                "MB counts weights, caches and state once, and no activations."}};
  if (profile.stand_in) summary.notes.emplace(summary.notes.begin(), kStandInNote);
  for (const PassProfile& pass : profile.passes) summary.tables.push_back(tabulate(pass, profile));
  return summary;
}

Json describe(const Line& line, const Profile& profile) {
  const auto [bytes, operations] = line.counted.work;
  return {{"name", line.name},
          {"formats", line.formats()},
          {"count", line.count},
          {"seconds", line.seconds()},
          {"scatter", line.scatter()},
          {"bytes", bytes},
          {"operations", operations},
          {"of_peak_bandwidth", or_null(line.rate(bytes, profile.bytes.rate))},
          {"of_peak_arithmetic", or_null(line.rate(operations, profile.operations.rate))}};
}

Json describe(const PassProfile& pass, const Profile& profile) {
  const Lines lines(pass);
  Json json{{"phase", pass.phase == ops::Phase::decode ? "decode" : "prefill"},
            {"rows", pass.rows},
            {"streams", pass.streams},
            {"positions", {pass.first_position, pass.end_position}},
            {"rounds", pass.rounds.size()},
            {"whole", describe(lines.whole, profile)},
            {"sum", describe(lines.sum, profile)}};
  for (const Line& line : lines.kinds) json["kinds"].push_back(describe(line, profile));
  for (size_t stage = 0; stage < pass.stages.size(); ++stage) {
    Line line{pass.stages[stage].kind};
    line.add(pass, stage);
    json["stages"].push_back(describe(line, profile));
  }
  return json;
}

}  // namespace

Reports report_profile(const Profile& profile) {
  Json json{
      {"model", profile.model},
      {"stand_in", profile.stand_in},
      {"device", profile.device},
      {"driver", profile.driver},
      {"lead", profile.lead},
      {"peak_bandwidth", {{"bytes_per_second", profile.bytes.rate}, {"source", profile.bytes.source}}},
      {"peak_arithmetic", {{"operations_per_second", profile.operations.rate}, {"source", profile.operations.source}}}};
  for (const PassProfile& pass : profile.passes) json["passes"].push_back(describe(pass, profile));
  const Summary summary = summarise(profile);
  return {text_report(summary), file_text(json), html_report(summary)};
}

}  // namespace headway::bench
