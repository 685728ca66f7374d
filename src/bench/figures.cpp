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
constexpr double kMostCachedShareOfCold = 0.01;  // the warm-up's rows stay mapped

Out ratio(Out part, Out whole) { return part && whole && std::isnormal(*whole) ? Out(*part / *whole) : std::nullopt; }

template <auto kRate>
Out rate(In in) {
  return kRate(in.workload, in.sample);
}

template <auto kRate>
Out gain(In in) {
  return ratio(kRate(in.workload, in.sample), kRate(in.workload, in.baseline));
}

template <int kPercent>
Out gap(In in) {
  return quantile(in.sample.completion.gaps_ms(), kPercent / 100.0);
}

// clang-format off
constexpr auto kFigures = std::to_array<Figure>({
    {Topic::speed, "prefill_per_second", "Prefill, tokens/s", 1, rate<prefill_rate>},
    {Topic::speed, "prefill_gain", "Gain", 2, gain<prefill_rate>},
    {Topic::speed, "decode_per_second", "Decode, tokens/s", 1, rate<decode_rate>},
    {Topic::speed, "decode_gain", "Gain", 2, gain<decode_rate>},
    {Topic::speed, "first_token_ms", "First token, ms", 1,
     [](In in) -> Out { return in.sample.completion.arrivals_ms.front(); }},
    {Topic::gaps, "gap_p50_ms", "Median", 2, gap<50>},
    {Topic::gaps, "gap_p90_ms", "p90", 2, gap<90>},
    {Topic::gaps, "gap_p99_ms", "p99", 2, gap<99>},
    {Topic::gaps, "gap_worst_ms", "Worst", 2, gap<100>},
    {Topic::resources, "peak_ram_mib", "Peak RAM, MiB", 0,
     [](In in) { return ratio(in.sample.peak_ram_bytes, kMebibyte); }},
    {Topic::resources, "peak_vram_mib", "Peak VRAM, MiB", 0,
     [](In in) { return ratio(in.sample.device_memory_bytes, kMebibyte); }},
    {Topic::resources, "graph_reuse", "Graph reuse", 2,
     [](In in) { return ratio(in.sample.graph_launches, in.sample.steps_queued); }},
});
// clang-format on

}  // namespace

double prefill_rate(const Workload& workload, const Sample& sample) {
  return 1000.0 * workload.prompt_tokens / sample.completion.arrivals_ms.front();
}

double decode_rate(const Workload& workload, const Sample& sample) {
  const std::vector<double>& arrivals = sample.completion.arrivals_ms;
  return 1000.0 * (workload.output_tokens - 1) / (arrivals.back() - arrivals.front());
}

std::span<const Figure> all_figures() { return kFigures; }

std::optional<Spread> spread_of(const Figure& figure, const Series& series, const Results& results) {
  const Series& baseline = *std::ranges::find_if(results.series, [&](const Series& other) {
    return other.sampler == series.sampler && other.table == series.table;
  });
  std::vector<double> values;
  for (size_t repeat = 0; repeat < series.repeats.size(); ++repeat) {
    const Out value = figure.compute({results.workload, series.repeats[repeat], baseline.repeats[repeat]});
    if (!value || !std::isfinite(*value)) return std::nullopt;  // an output that came all at once has no rate
    values.push_back(*value);
  }
  return Spread(values);
}

const Series& reference_of(const Series& series, const Results& results) {
  return *std::ranges::find(results.series, series.sampler, &Series::sampler);
}

std::optional<Difference> first_difference(const Series& series, const Series& reference) {
  for (size_t repeat = 0; repeat < series.repeats.size(); ++repeat) {
    const std::vector<Token>& tokens = series.repeats[repeat].completion.tokens;
    const std::vector<Token>& expected = reference.repeats[repeat].completion.tokens;
    if (tokens == expected) continue;
    const size_t shared = std::ranges::mismatch(tokens, expected).in1 - tokens.begin();
    return Difference{repeat + 1, shared + 1};
  }
  return std::nullopt;
}

std::string digest_of(const Series& series) {
  synth::Seed hash(0);
  for (const Sample& sample : series.repeats) {
    for (const Token token : sample.completion.tokens) hash = hash.branch(token);
  }
  return fmt::format("{:08x}", hash.bits() >> 32);
}

std::optional<double> excess_cached_share(const Series& series) {
  double most = 0;
  for (const Sample& sample : series.repeats) most = std::max(most, sample.table_cached_share.value_or(0));
  return most > kMostCachedShareOfCold ? std::optional(most) : std::nullopt;
}

std::string_view sampler_name(const Series& series) { return series.sampler == Sampler::greedy ? "greedy" : "sampled"; }

std::string_view table_name(const Series& series) {
  if (series.table == TableState::cold) return excess_cached_share(series) ? "not cold" : "cold";
  return series.table == TableState::warm ? "warm" : "";
}

std::string request_label(const Series& series) {
  if (series.table == TableState::untouched) return std::string(sampler_name(series));
  return fmt::format("{}, {}", sampler_name(series), table_name(series));
}

}  // namespace headway::bench
