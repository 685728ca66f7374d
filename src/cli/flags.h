#pragma once

#include <span>
#include <string_view>

#include "cli/settings.h"

namespace headway::cli {

inline constexpr int kMaxThreads = 1024;

/// A flag of `serve` and `run`, under llama-server's names.
struct Flag {
  std::string_view names;     // separated by commas; the last is the usual one
  std::string_view variable;  // what follows LLAMA_ARG_, if the environment can set it
  std::string_view value;     // its name in the help; none for a switch, and in [brackets] if it may be left out
  std::string_view help;
  /// A switch gets "1" from the command line. Null for a flag that has nothing to do.
  void (*apply)(Settings& settings, std::string_view value) = nullptr;

  [[nodiscard]] std::string_view name() const { return names.substr(names.rfind(',') + 1); }
};

std::span<const Flag> serve_flags();

}  // namespace headway::cli
