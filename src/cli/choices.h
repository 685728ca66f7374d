#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/settings.h"

namespace headway::cli {

using Environment = std::map<std::string, std::string, std::less<>>;

/// A flag as it was given on the command line.
struct Choice {
  const Flag* flag = nullptr;
  std::string value;  // "1" for a switch
};

/// The settings of `serve`: the variables that no choice overrules, then the choices in order, so that the last wins.
Settings serve_settings(std::span<const Choice> choices, const Environment& environment);

/// The settings of `run`: the same, with each speed-up on unless its variable decides otherwise. `model` is empty
/// if -m or its variable is to name the file.
Settings run_settings(const std::string& model, std::span<const Choice> choices, const Environment& environment);

/// The flag's variable in full, or nothing if it has none.
std::string variable_of(const Flag& flag);

}  // namespace headway::cli
