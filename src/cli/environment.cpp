#include "cli/environment.h"

#include "cli/values.h"

namespace headway::cli {
namespace {

namespace fs = std::filesystem;

/// The variable's path, or else `name` in the folder `parent`. Empty if neither is known.
fs::path path_or(const Environment& environment, std::string_view variable, const fs::path& parent, const char* name) {
  const auto path = look_up(environment, variable);
  if (!path) return parent.empty() ? parent : parent / name;
  // Service files and container settings pass a tilde on as it is.
  const auto home = look_up(environment, "HOME");
  return home && path->starts_with("~/") ? fs::path(*home) / path->substr(2) : fs::path(*path);
}

}  // namespace

std::optional<std::string_view> look_up(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  if (found == environment.end() || found->second.empty()) return std::nullopt;
  return found->second;
}

hub::Options hub_options(const Environment& environment) {
  const fs::path caches = path_or(environment, "XDG_CACHE_HOME", look_up(environment, "HOME").value_or(""), ".cache");
  const fs::path home = path_or(environment, "HF_HOME", caches, "huggingface");
  hub::Options options{.offline = is_one_of(look_up(environment, "HF_HUB_OFFLINE").value_or(""), "1,on,yes,true"),
                       .token = std::string(look_up(environment, "HF_TOKEN").value_or("")),
                       .token_file = path_or(environment, "HF_TOKEN_PATH", home, "token"),
                       .cache = path_or(environment, "HF_HUB_CACHE", home, "hub")};
  if (const auto endpoint = look_up(environment, "HF_ENDPOINT")) options.endpoint = *endpoint;
  return options;
}

}  // namespace headway::cli
