#include "cli/bench_options.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/values.h"

namespace headway::cli {
namespace {

constexpr auto kBenchFlags = std::to_array<std::string_view>(
    {"--device", "--n-gpu-layers", "--ctx-size", "--ubatch-size", "--batch-size", "--threads", "--load-mode",
     "--lazy-mode", "--kv-unified", "--cache-type-k", "--cache-type-v", "--vram-limit", "--moe-expert-cache-size",
     "--moe-expert-cache-mib", "--moe-expert-cache-host-pinned-mb", "--moe-hybrid", "--moe-gpu-miss-fraction"});

bool is_draft_flag(const Flag& flag) { return flag.acts() && flag.name().starts_with("--spec-draft-"); }

std::string spell(const Choice& choice) {
  const std::string_view name = choice.flag->name();
  return choice.flag->value.empty() ? std::string(name) : fmt::format("{}={}", name, choice.value);
}

/// The context, the ubatch and the sequences are always spelled out, so that they are the same in every run and the
/// report has them.
std::vector<std::string> spell_out(std::span<const Choice> choices, const Settings& settings,
                                   const bench::Workload& workload) {
  const int needed = workload.streams * (workload.prompt_tokens + workload.output_tokens);
  const int context = settings.engine.context.value_or(needed);
  if (context < needed) fail("--ctx-size {} is less than the {} tokens of the prompts and the output", context, needed);

  std::vector flags{fmt::format("--ctx-size={}", context), fmt::format("--ubatch-size={}", settings.engine.ubatch),
                    fmt::format("--parallel={}", workload.streams)};
  for (const Choice& choice : choices) {
    const Flag& flag = *choice.flag;
    if (flag.name() != "--ctx-size" && flag.name() != "--ubatch-size" && !is_draft_flag(flag))
      flags.push_back(spell(choice));
  }
  return flags;
}

/// A flag that a kind of run would pass over is a mistake.
void check_flags(const bench::DeviceWork& work, std::span<const std::string> given) {
  constexpr std::string_view kForDevice = "--rows,--matrix-mib,--matrix-width";
  constexpr std::string_view kForFormats = "--formats,--output,--repeats,--device,--gpu-layers,--threads";
  constexpr std::string_view kForProfile = "--peak-bandwidth,--peak-arithmetic,--lead";
  constexpr std::string_view kForServers = "--url,--sampled,--request,--parallel,--setups,--table,--kv-unified";
  for (const std::string& name : given) {
    if (!work.formats.empty()) {
      if (!is_one_of(name, kForDevice) && !is_one_of(name, kForFormats)) fail("{} has no use with --formats", name);
    } else if (work.profiles) {
      if (is_one_of(name, kForServers)) fail("{} has no use with --profile", name);
    } else {
      if (is_one_of(name, kForDevice)) fail("{} needs --profile or --formats", name);
      if (is_one_of(name, kForProfile)) fail("{} needs --profile", name);
    }
  }
  if (work.matrix.width % bench::MatrixSize::kWidthUnit != 0) {
    fail("--matrix-width {} is not a multiple of {}", work.matrix.width, bench::MatrixSize::kWidthUnit);
  }
}

bench::Options for_formats(bench::Options options, std::span<const Choice> choices) {
  options.engine = run_settings("none.gguf", choices, {}).engine;  // only the device is opened
  if (options.device_work.rows.empty()) options.device_work.rows = {1, 4, ops::kMaxStepRows, 512};
  return options;
}

bench::Options for_profile(bench::Options options, std::span<const Choice> choices) {
  if (options.model.empty()) fail("no model was given; name a GGUF file");
  engine::Options& engine = options.engine = run_settings(options.model, choices, {}).engine;
  engine.drafting.is_on = engine.drafting.most > 0 &&
                          std::ranges::any_of(choices, [](const Choice& each) { return is_draft_flag(*each.flag); });
  if (options.device_work.rows.empty()) {
    options.device_work.rows = engine.ubatch > ops::kMaxStepRows ? std::vector{1, engine.ubatch} : std::vector{1};
  }
  return options;
}

}  // namespace

bool is_bench_flag(const Flag& flag) { return std::ranges::count(kBenchFlags, flag.name()) > 0 || is_draft_flag(flag); }

std::vector<bench::Setup> read_setups(std::string_view text) {
  std::vector<bench::Setup> setups;
  for (const std::string& name : read_list(text)) {
    const auto setup = std::ranges::find(bench::kSetups, name, &bench::Setup::name);
    if (setup == bench::kSetups.end()) fail("expected some of {}", setup_names());
    if (std::ranges::count(setups, name, &bench::Setup::name) == 0) setups.push_back(*setup);
  }
  return setups;
}

std::string setup_names() {
  return fmt::to_string(fmt::join(bench::kSetups | std::views::transform(&bench::Setup::name), ","));
}

std::vector<quant::Format> read_formats(std::string_view text) {
  const std::vector<std::string> names = read_list(text);
  std::vector<std::string> known;
  std::vector formats{quant::Format::q8_0};
  for (const quant::Format format : quant::all_formats()) {
    const std::string& name = known.emplace_back(lower_case(quant::name(format)));
    if (format != formats.front() && (is_word(text, "all") || is_one_of(name, lower_case(text))))
      formats.push_back(format);
  }
  const auto is_known = [&](const std::string& name) { return std::ranges::count(known, lower_case(name)) > 0; };
  if (!is_word(text, "all") && (names.empty() || !std::ranges::all_of(names, is_known))) {
    fail("expected all, or some of {}", fmt::join(known, ","));
  }
  return formats;
}

std::vector<int> read_row_counts(std::string_view text) {
  constexpr int kMaxRows = 32'768;
  std::vector<int> counts;
  for (const std::string& word : read_list(text)) {
    const int count = read_integer(word, 1, kMaxRows);
    if (std::ranges::count(counts, count) == 0) counts.push_back(count);
  }
  if (counts.empty()) fail("expected numbers, separated by commas");
  return counts;
}

double read_billions(std::string_view text) {
  const double number = read_number(text);
  if (!(number > 0)) fail("expected a number above 0");
  return 1e9 * number;
}

bench::Options bench_options(bench::Options options, std::span<const std::string> given,
                             std::span<const Choice> choices, const Environment& environment) {
  check_flags(options.device_work, given);
  if (!options.device_work.formats.empty()) return for_formats(options, choices);
  if (options.device_work.profiles) return for_profile(options, choices);
  if (!options.url.empty()) {
    if (!choices.empty())
      fail("{} cannot change a running server; leave out it or --url", choices.front().flag->name());
    if (!options.setups.empty()) fail("--setups cannot change a running server; leave out it or --url");
    return options;
  }
  if (options.model.empty()) fail("no model was given; name a GGUF file, or a running server with --url");

  const Settings settings = run_settings(options.model, choices, {});
  options.may_skip_drafting = options.setups.empty() && !settings.engine.drafting.file;
  if (options.setups.empty()) options.setups = bench::kSetups;
  for (bench::Setup& setup : options.setups) {
    for (const Choice& choice : choices) {
      if (setup.drafts && is_draft_flag(*choice.flag)) setup.flags.push_back(spell(choice));
    }
  }
  options.serve_flags = spell_out(choices, settings, options.workload);
  options.engine = settings.engine;
  // A variable of `serve` could turn a speed-up on in the baseline, or open the server to the network.
  for (const auto& [name, value] : environment) {
    if (!name.starts_with("LLAMA_")) options.environment.push_back(fmt::format("{}={}", name, value));
  }
  return options;
}

}  // namespace headway::cli
