#pragma once

// What is computed from the samples. Every form of the report takes its numbers and labels from here.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "bench/results.h"
#include "bench/statistics.h"

namespace headway::bench {

/// Prompt tokens a second, up to the first token.
double prefill_rate(const Workload& workload, const Sample& sample);
/// Tokens a second, from the first token to the last.
double decode_rate(const Workload& workload, const Sample& sample);

enum class Topic : std::uint8_t { speed, gaps, resources };

struct Figure {
  struct Inputs {
    const Workload& workload;
    const Sample& sample;
    const Sample& baseline;  // the same request to the first setup
  };

  Topic topic;
  std::string_view key;
  std::string_view heading;
  int decimals;
  std::optional<double> (*compute)(const Inputs& inputs);
};

std::span<const Figure> all_figures();

/// Over the repeats. Nothing if one of them lacks the figure.
std::optional<Spread> spread_of(const Figure& figure, const Series& series, const Results& results);

/// The series whose tokens all others of that sampler should have.
const Series& reference_of(const Series& series, const Results& results);

/// Both count from 1.
struct Difference {
  size_t repeat;
  size_t token;
};
std::optional<Difference> first_difference(const Series& series, const Series& reference);

/// A short hash of all repeats' tokens, for comparing two reports.
std::string digest_of(const Series& series);

/// The most of the table that was cached as a cold request began, if that is too much to call it cold.
std::optional<double> excess_cached_share(const Series& series);

std::string_view sampler_name(const Series& series);
/// "cold", "not cold" where it should have been, "warm", or empty.
std::string_view table_name(const Series& series);
/// Such as "greedy, cold".
std::string request_label(const Series& series);

}  // namespace headway::bench
