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

/// Checks `options`, and completes them with how to start the servers.
bench::Options bench_options(bench::Options options, std::span<const Choice> choices, const Environment& environment);

}  // namespace headway::cli
