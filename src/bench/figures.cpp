#include "bench/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "synth/seed.h"

namespace headway::bench {
namespace {

using In = const Figure::Inputs&;
using Out = std::optional<double>;

constexpr double kMebibyte = 1 << 20;
// The rows of a server's earlier requests stay mapped: about 2% of a table for each, though seldom the rows needed
// next.
constexpr double kMostCachedShareOfCold = 0.1;

Out ratio(Out part, Out whole) { return part && whole && std::isnormal(*whole) ? Out(*part / *whole) : std::nullopt; }

template <auto kRate>
Out rate(In in) {
  return kRate(in.workload, in.sample);
}

template <auto kRate>
Out gain(In in) {
  return ratio(kRate(in.workload, in.sample), kRate(in.workload, in.first_setup));
}

template <int kPercent>
Out gap(In in) {
  return quantile(gaps_ms(in.sample), kPercent / 100.0);
}

/// Over the series of /metrics whose names start so.
Out counted(const Sample& sample, std::string_view start) {
  Out sum;
  for (const auto& [name, value] : sample.counters) {
    if (name.starts_with(start)) sum = sum.value_or(0) + value;
  }
  return sum;
}

double first_arrival(const Completion& stream) { return stream.arrivals_ms.front(); }
double last_arrival(const Completion& stream) { return stream.arrivals_ms.back(); }

template <class Measure>
Spread over_streams(const Sample& sample, Measure measure) {
  std::vector<double> values;
  std::ranges::transform(sample.streams, std::back_inserter(values), measure);
  return Spread(values);
}

Out stream_rate(In in) {
  const auto duration = [](const Completion& stream) { return last_arrival(stream) - first_arrival(stream); };
  return ratio(1000.0 * (in.workload.output_tokens - 1), over_streams(in.sample, duration).median);
}

/// What is read from the file cache says nothing of the disk.
Out disk_rate(In in) {
  return in.sample.table_cached_share <= kMostCachedShareOfCold ? in.sample.disk_tokens_per_second : std::nullopt;
}

Out overall_rate(In in) {
  return ratio(1000.0 * in.workload.streams * in.workload.output_tokens, over_streams(in.sample, last_arrival).most);
}

double total(const Sample& sample, int Completion::* count) {
  double sum = 0;
  for (const Completion& stream : sample.streams) sum += stream.*count;
  return sum;
}

Out tokens_a_step(In in) {
  const double tokens = in.workload.streams * (in.workload.output_tokens - 1.0);
  return ratio(tokens, tokens - total(in.sample, &Completion::accepted));
}

bool has_drafts(const Results& results) {
  return std::ranges::any_of(results.series, [](const Series& series) {
    return std::ranges::any_of(series.repeats, [](const Sample& sample) { return acceptance(sample).has_value(); });
  });
}

bool has_setups(const Results& results) { return results.servers.size() > 1; }
bool has_kinds(const Results& results) { return results.kinds.size() > 1; }
bool has_streams(const Results& results) { return results.workload.streams > 1; }
bool has_cold(const Results& results) { return results.series.front().table == TableState::cold; }
bool has_cold_and_warm(const Results& results) { return has_cold(results) && results.workload.warm; }

// clang-format off
constexpr auto kFigures = std::to_array<Figure>({
    {Topic::prefill, "prefill_per_second", "Tokens/s", 1, rate<prefill_rate>},
    {Topic::prefill, "prefill_gain", "Gain", 2, gain<prefill_rate>, has_setups},
    {Topic::prefill, "disk_tokens_per_second", "Disk allows", 0, disk_rate, has_cold},
    {Topic::prefill, "prefill_share_of_disk", "Of disk", 3,
     [](In in) { return ratio(rate<prefill_rate>(in), disk_rate(in)); }, has_cold},
    {Topic::decode, "decode_per_second", "Tokens/s", 1, rate<decode_rate>},
    {Topic::decode, "decode_gain", "Gain", 2, gain<decode_rate>, has_setups},
    {Topic::decode, "decode_share_of_greedy", "Of greedy", 3,
     [](In in) { return ratio(rate<decode_rate>(in), decode_rate(in.workload, in.plain)); }, has_kinds},
    {Topic::decode, "decode_share_of_warm", "Of warm", 3,
     [](In in) { return ratio(rate<decode_rate>(in), decode_rate(in.workload, in.warm)); }, has_cold_and_warm},
    {Topic::decode, "draft_acceptance", "Acceptance", 3, [](In in) { return acceptance(in.sample); }, has_drafts},
    {Topic::decode, "tokens_per_step", "Tokens a step", 2, tokens_a_step, has_drafts},
    {Topic::decode, "stream_per_second", "One stream", 1, stream_rate, has_streams},
    {Topic::decode, "overall_per_second", "Overall", 1, overall_rate, has_streams},
    {Topic::prefill, "first_token_ms", "First token, ms", 1,
     [](In in) -> Out { return over_streams(in.sample, first_arrival).median; }},
    {Topic::gaps, "gap_p50_ms", "Median, ms", 2, gap<50>},
    {Topic::gaps, "gap_p90_ms", "p90", 2, gap<90>},
    {Topic::gaps, "gap_p99_ms", "p99", 2, gap<99>},
    {Topic::gaps, "gap_worst_ms", "Worst", 2, gap<100>},
    {Topic::gaps, "idle_per_step_us", "Device idle, µs", 1, [](In in) { return idle_microseconds(in.sample); }},
    {Topic::gaps, "graph_reuse", "Graph reuse", 3,
     [](In in) {
       return ratio(counted(in.sample, "headway:graph_reuses_total"), counted(in.sample, "headway:steps_queued_total"));
     }},
    {Topic::gaps, "boundary_waits", "Boundary waits", 0,
     [](In in) { return counted(in.sample, "headway:boundary_waits_total"); }},
    {Topic::resources, "peak_ram_mib", "Peak RAM, MiB", 0,
     [](In in) { return ratio(in.sample.peak_ram_bytes, kMebibyte); }},
    {Topic::resources, "peak_vram_mib", "Peak VRAM, MiB", 0,
     [](In in) { return ratio(in.sample.device_memory_bytes, kMebibyte); }},
    {Topic::resources, "table_cached_percent", "Table cached, %", 1,
     [](In in) { return ratio(in.sample.table_cached_share, 0.01); }, has_cold},
});
// clang-format on

/// Null if there is none.
const Series* find_series(const Results& results, const std::string& setup, const std::string& kind, TableState table) {
  const auto found = std::ranges::find_if(results.series, [&](const Series& series) {
    return series.setup == setup && series.kind == kind && series.table == table;
  });
  return found == results.series.end() ? nullptr : &*found;
}

}  // namespace

std::optional<double> prefill_rate(const Workload& workload, const Sample& sample) {
  return ratio(1000.0 * workload.streams * workload.prompt_tokens, over_streams(sample, first_arrival).most);
}

std::optional<double> decode_rate(const Workload& workload, const Sample& sample) {
  if (sample.streams.empty()) return std::nullopt;
  const double start = over_streams(sample, first_arrival).most;
  const double end = over_streams(sample, last_arrival).least;
  if (end <= start) return std::nullopt;
  double tokens = 0;
  for (const Completion& stream : sample.streams) {
    const auto later = std::span(stream.arrivals_ms).subspan(1);
    const auto within = std::ranges::count_if(later, [&](double ms) { return ms >= start && ms <= end; });
    // A stream may name fewer tokens than it has.
    tokens += static_cast<double>(within) * (workload.output_tokens - 1) / static_cast<double>(later.size());
  }
  return 1000 * tokens / (end - start);
}

std::vector<double> gaps_ms(const Sample& sample) {
  std::vector<double> gaps;
  for (const Completion& stream : sample.streams) std::ranges::copy(stream.gaps_ms(), std::back_inserter(gaps));
  return gaps;
}

std::optional<double> idle_microseconds(const Sample& sample) {
  return ratio(ratio(counted(sample, "headway:idle_"), 1e-6), counted(sample, "headway:steps_timed_total"));
}

std::optional<double> acceptance(const Sample& sample) {
  return ratio(total(sample, &Completion::accepted), total(sample, &Completion::drafted));
}

std::string to_text(std::optional<double> number, int decimals) {
  return number ? fmt::format("{:.{}f}", *number, decimals) : "-";
}

std::span<const Figure> all_figures() { return kFigures; }

std::optional<Spread> spread_of(const Figure& figure, const Series& series, const Results& results) {
  const Series& first = results.series.front();
  const Series* first_setup = find_series(results, first.setup, series.kind, series.table);
  const Series* plain = find_series(results, series.setup, first.kind, series.table);
  const Series* warm = find_series(results, series.setup, series.kind, TableState::warm);
  const Sample nothing;
  std::vector<double> values;
  for (size_t repeat = 0; repeat < series.repeats.size(); ++repeat) {
    const Out value = figure.compute({results.workload, series.repeats[repeat], first_setup->repeats[repeat],
                                      plain->repeats[repeat], warm != nullptr ? warm->repeats[repeat] : nothing});
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return Spread(values);
}

const Series& reference_of(const Series& series, const Results& results) {
  return *std::ranges::find(results.series, series.kind, &Series::kind);
}

std::optional<Difference> first_difference(const Series& series, const Series& reference) {
  for (size_t repeat = 0; repeat < series.repeats.size(); ++repeat) {
    for (size_t stream = 0; stream < series.repeats[repeat].streams.size(); ++stream) {
      const std::vector<Token>& tokens = series.repeats[repeat].streams[stream].tokens;
      const std::vector<Token>& expected = reference.repeats[repeat].streams[stream].tokens;
      if (tokens == expected) continue;
      const size_t shared = std::ranges::mismatch(tokens, expected).in1 - tokens.begin();
      return Difference{repeat + 1, stream + 1, shared + 1};
    }
  }
  return std::nullopt;
}

std::string digest_of(const Series& series) {
  synth::Seed hash(0);
  for (const Sample& sample : series.repeats) {
    for (const Completion& stream : sample.streams) {
      for (const Token token : stream.tokens) hash = hash.branch(token);
    }
  }
  return fmt::format("{:08x}", hash.bits() >> 32);
}

std::optional<double> excess_cached_share(const Series& series) {
  double most = 0;
  for (const Sample& sample : series.repeats) most = std::max(most, sample.table_cached_share.value_or(0));
  return most > kMostCachedShareOfCold ? std::optional(most) : std::nullopt;
}

std::string_view table_name(const Series& series) {
  if (series.table == TableState::cold) return excess_cached_share(series) ? "not cold" : "cold";
  return series.table == TableState::warm ? "warm" : "";
}

std::string request_label(const Series& series) {
  if (series.table == TableState::untouched) return series.kind;
  return fmt::format("{}, {}", series.kind, table_name(series));
}

}  // namespace headway::bench
