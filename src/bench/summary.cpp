#include "bench/summary.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "bench/figures.h"

namespace headway::bench {
namespace {

std::string or_dash(const std::string& text) { return text.empty() ? "-" : text; }

std::string describe_paths(const Properties& properties) {
  std::vector<std::string> paths;
  for (const auto& [name, active, reason] : properties.paths) {
    paths.push_back(fmt::format("{} {}", name, active ? "on" : "off"));
    if (!active && !reason.empty()) paths.back() += fmt::format(" ({})", reason);
  }
  return fmt::to_string(fmt::join(paths, "; "));
}

std::vector<std::pair<std::string, std::string>> list_facts(const Results& results) {
  const Workload& workload = results.workload;
  const Properties& properties = results.servers.front().properties;
  std::vector<std::pair<std::string, std::string>> facts{
      {"Model", results.model},
      {"Workload", fmt::format("prompt {}, output {}, streams {}, seed {}, repeats {}", workload.prompt_tokens,
                               workload.output_tokens, workload.streams, workload.seed, workload.repeats)},
      {"Server",
       results.url.empty() ? fmt::format("headway serve {}", fmt::join(results.serve_flags, " ")) : results.url},
      {"Build", properties.build},
      {"Device", properties.device},
      {"Driver", properties.driver},
      {"Model storage", results.model_storage},
      {"Table storage", results.table_storage},
  };
  for (const RequestKind& kind : results.kinds | std::views::drop(1)) {
    facts.emplace_back("Fields, " + kind.name, kind.fields);
  }
  for (const ServerRecord& server : results.servers) {
    if (!server.flags.empty()) {
      facts.emplace_back("Flags, " + server.setup, fmt::to_string(fmt::join(server.flags, " ")));
    }
    facts.emplace_back("Paths, " + server.setup, describe_paths(server.properties));
  }
  for (auto& [name, value] : facts) value = or_dash(value);
  return facts;
}

std::string describe_figure(const Figure& figure, const Series& series, const Results& results) {
  const std::optional<Spread> spread = spread_of(figure, series, results);
  if (!spread) return "-";
  const std::string median = to_text(spread->median, figure.decimals);
  return series.repeats.size() > 1 ? fmt::format("{} ±{}", median, to_text(spread->reach(), figure.decimals)) : median;
}

std::string describe_output(const Series& series, const Results& results) {
  const Series& reference = reference_of(series, results);
  if (&series == &reference) return "reference";
  const std::optional<Difference> difference = first_difference(series, reference);
  if (!difference) return "identical";
  const std::string stream = results.workload.streams > 1 ? fmt::format(", stream {}", difference->stream) : "";
  return fmt::format("DIFFERS at token {} of repeat {}{}", difference->token, difference->repeat, stream);
}

template <class Describe>
void add_column(Summary::Table& table, const Results& results, std::string_view heading, Describe describe) {
  table.rows.resize(1 + results.series.size());
  auto row = table.rows.begin();
  row->emplace_back(heading);
  for (const Series& series : results.series) (++row)->push_back(describe(series));
}

Summary::Table tabulate(const std::string& title, Topic topic, const Results& results) {
  Summary::Table table{labelled(title, results.stand_in)};
  add_column(table, results, "Setup", [](const Series& series) { return series.setup; });
  add_column(table, results, "Request", request_label);
  for (const Figure& figure : all_figures()) {
    if (figure.topic != topic || (figure.is_shown != nullptr && !figure.is_shown(results))) continue;
    add_column(table, results, figure.heading,
               [&](const Series& series) { return describe_figure(figure, series, results); });
  }
  return table;
}

std::vector<std::string> list_notes(const Results& results) {
  std::vector<std::string> notes;
  if (results.stand_in) notes.emplace_back(kStandInNote);
  if (results.workload.repeats > 1) {
    notes.emplace_back("Each figure is the median of the repeats; ± reaches the farthest of them.");
  }
  if (results.servers.size() > 1) {
    notes.push_back(
        fmt::format("A gain is the rate over that of {} in the same repeat.", results.servers.front().setup));
  }
  if (results.workload.streams > 1) {
    notes.emplace_back(
        "Prefill and decode are of all streams together, and decode only of the time when all are decoding. One stream "
        "is the median stream's rate, and overall is all output over all the time.");
  }
  if (!results.why_no_cold_table.empty()) {
    notes.push_back(fmt::format("No request ran with a cold table: {}.", results.why_no_cold_table));
  }
  std::optional<double> cached;
  for (const Series& series : results.series) cached = std::max(cached, excess_cached_share(series));
  if (cached) {
    notes.push_back(fmt::format(
        "The table could not be made cold: up to {:.1f}% of it stayed cached. It is mapped by a process, lies in a RAM "
        "file system, is so small that earlier requests read that much, or belongs to another user.",
        100 * *cached));
  }
  return notes;
}

}  // namespace

std::string labelled(const std::string& title, bool stand_in) {
  return stand_in ? title + " (stand-in figures)" : title;
}

Summary summarise(const Results& results) {
  Summary::Table resources = tabulate("Resources and output", Topic::resources, results);
  add_column(resources, results, "Digest", digest_of);
  add_column(resources, results, "Output", [&](const Series& series) { return describe_output(series, results); });
  return {.title = "Headway bench: " + (results.model.empty() ? results.url : results.model),
          .facts = list_facts(results),
          .tables = {tabulate("Prefill", Topic::prefill, results), tabulate("Decode", Topic::decode, results),
                     tabulate("Token gaps and steps", Topic::gaps, results), std::move(resources)},
          .notes = list_notes(results)};
}

}  // namespace headway::bench
