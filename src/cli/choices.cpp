#include "cli/choices.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace headway::cli {
namespace {

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";
constexpr auto kSpeedUps =
    std::to_array<std::string_view>({"--ple-prefetch", "--decode-overlap", "--decode-boundary-overlap"});
constexpr int kUsualSequences = 4;

// Whoever sets one of these counts on a protection, so we do not start without it.
constexpr auto kProtections = std::to_array<std::string_view>(
    {"LLAMA_API_KEY", "LLAMA_ARG_API_KEY_FILE", "LLAMA_ARG_SSL_KEY_FILE", "LLAMA_ARG_SSL_CERT_FILE"});

constexpr auto kLoadModeFlags =
    std::to_array<std::string_view>({"--load-mode", "--mmap", "--no-mmap", "--direct-io", "--mlock"});

const Flag& flag_named(std::string_view name) { return *std::ranges::find(serve_flags(), name, &Flag::name); }

/// An empty variable counts as unset.
std::optional<std::string_view> look_up(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

/// `source` is what the user knows the setting by: the flag or its variable.
void apply(const Flag& flag, std::string_view source, std::string_view value, Settings& settings) {
  if (flag.apply == nullptr) {
    settings.idle_flags.emplace_back(source);
    return;
  }
  try {
    if (value.empty()) fail("expected a value");
    flag.apply(settings, value);
    static_cast<void>(settings.chat.sampling.resolve());  // checks the ranges
  } catch (const Error& error) {
    fail("{} {:?}: {}", source, value, error.what());
  }
}

/// Whether the flag `given` on the command line sets aside the variable of the flag `other`.
bool overrules(std::string_view given, std::string_view other) {
  if (given == other) return true;
  if (given == "--device") return other == "--n-gpu-layers";
  if (given == "--no-kv-unified") return other == "--kv-unified";
  if (given == "--ubatch-size") return other == "--batch-size";
  return std::ranges::count(kLoadModeFlags, given) > 0 && std::ranges::count(kLoadModeFlags, other) > 0;
}

void apply_variables(const Environment& environment, std::span<const Choice> choices, Settings& settings) {
  for (const std::string_view name : kProtections) {
    if (look_up(environment, name)) fail("{} is set, but API keys and TLS are not supported; use a proxy", name);
  }
  for (const Flag& flag : serve_flags()) {
    const auto sets_it_aside = [&](const Choice& choice) { return overrules(choice.flag->name(), flag.name()); };
    if (std::ranges::any_of(choices, sets_it_aside)) continue;
    const std::string name = variable_of(flag);
    if (const auto value = look_up(environment, name)) apply(flag, name, *value, settings);
  }
  for (const auto& [name, value] : environment) {
    if (name.starts_with(kVariablePrefix) && std::ranges::count(serve_flags(), name, variable_of) == 0) {
      settings.unknown_variables.push_back(name);
    }
  }
}

std::string shell_quoted(std::string_view word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:@_";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::string serve_line(std::span<const Choice> choices) {
  std::string line = "headway serve";
  for (const auto& [flag, value] : choices) {
    line.append(" ").append(flag->name());
    if (flag->value.empty() || value.empty()) continue;
    line.append(value.starts_with('-') ? "=" : " ").append(shell_quoted(value));
  }
  return line;
}

}  // namespace

Settings serve_settings(std::span<const Choice> choices, const Environment& environment) {
  Settings settings;
  apply_variables(environment, choices, settings);
  for (const auto& [flag, value] : choices) apply(*flag, flag->name(), value, settings);

  if (settings.model.empty()) fail("no model was given; name a GGUF file with -m");
  if (settings.aliases.empty()) settings.aliases = {settings.model};
  if (settings.no_gpu_layers) settings.engine.device = {engine::DeviceChoice::Kind::cpu};
  if (settings.batch) settings.engine.ubatch = std::min(settings.engine.ubatch, *settings.batch);
  settings.engine.sequences = settings.parallel.value_or(kUsualSequences);
  settings.engine.unified_cache = settings.unified_cache.value_or(!settings.parallel);
  return settings;
}

Settings run_settings(const std::string& model, std::span<const Choice> choices, const Environment& environment) {
  std::vector<Choice> all;
  if (!model.empty()) all.push_back({&flag_named("--model"), model});
  for (const std::string_view name : kSpeedUps) {
    const Flag& flag = flag_named(name);
    const bool decided =
        look_up(environment, variable_of(flag)) || std::ranges::count(choices, &flag, &Choice::flag) > 0;
    if (!decided) all.push_back({&flag, "1"});
  }
  all.insert(all.end(), choices.begin(), choices.end());
  Settings settings = serve_settings(all, environment);
  settings.serve_line = serve_line(all);
  return settings;
}

std::string variable_of(const Flag& flag) {
  return flag.variable.empty() ? "" : std::string(kVariablePrefix).append(flag.variable);
}

}  // namespace headway::cli
