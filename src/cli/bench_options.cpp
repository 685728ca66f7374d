#include "cli/bench_options.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace headway::cli {
namespace {

constexpr auto kBenchFlags =
    std::to_array<std::string_view>({"--device", "--n-gpu-layers", "--ctx-size", "--ubatch-size", "--batch-size",
                                     "--threads", "--load-mode", "--lazy-mode"});

/// The context and the ubatch are always spelled out, so that they are the same in every run and the report has them.
std::vector<std::string> spell_out(std::span<const Choice> choices, const Settings& settings,
                                   const bench::Workload& workload) {
  const int needed = workload.prompt_tokens + workload.output_tokens;
  const int context = settings.engine.context.value_or(needed);
  if (context < needed) fail("--ctx-size {} is less than the {} tokens of the prompt and the output", context, needed);

  std::vector flags{fmt::format("--ctx-size={}", context), fmt::format("--ubatch-size={}", settings.engine.ubatch)};
  for (const auto& [flag, value] : choices) {
    if (flag->name() != "--ctx-size" && flag->name() != "--ubatch-size") {
      flags.push_back(fmt::format("{}={}", flag->name(), value));
    }
  }
  return flags;
}

}  // namespace

bool is_bench_flag(const Flag& flag) { return std::ranges::count(kBenchFlags, flag.name()) > 0; }

bench::Options bench_options(bench::Options options, std::span<const Choice> choices, const Environment& environment) {
  if (!options.url.empty()) {
    if (!choices.empty())
      fail("{} cannot change a running server; leave out it or --url", choices.front().flag->name());
    return options;
  }
  if (options.model.empty()) fail("no model was given; name a GGUF file, or a running server with --url");

  const Settings settings = run_settings(options.model, choices, {});
  options.serve_flags = spell_out(choices, settings, options.workload);
  options.lazy_mode = settings.engine.lazy_mode;
  // A variable of `serve` could turn a speed-up on in the baseline, or open the server to the network.
  for (const auto& [name, value] : environment) {
    if (!name.starts_with("LLAMA_")) options.environment.push_back(fmt::format("{}={}", name, value));
  }
  return options;
}

}  // namespace headway::cli
