#pragma once

#include <span>

#include "bench/options.h"
#include "cli/choices.h"

namespace headway::cli {

/// Whether `bench` takes this flag of `serve`, and hands it to every server that it starts.
bool is_bench_flag(const Flag& flag);

/// By their names, separated by commas.
std::vector<bench::Setup> read_setups(std::string_view text);
std::string setup_names();

/// By their names, separated by commas, or "all". Q8_0, which the others are compared with, always comes first.
std::vector<quant::Format> read_formats(std::string_view text);
std::vector<int> read_row_counts(std::string_view text);
/// A rate that is written in units of a billion.
double read_billions(std::string_view text);

/// Checks `options`, and completes them with how to start the servers or open the device. `given` has the first long
/// names of all flags on the command line.
bench::Options bench_options(bench::Options options, std::span<const std::string> given,
                             std::span<const Choice> choices, const Environment& environment);

}  // namespace headway::cli
