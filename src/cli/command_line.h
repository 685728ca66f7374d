#pragma once

#include <string>
#include <variant>
#include <vector>

#include "bench/options.h"
#include "cli/choices.h"
#include "cli/settings.h"
#include "synth/synth.h"

namespace headway::cli {

/// The help, or the version.
struct Notice {
  std::string text;
};

/// The command `plan`.
struct Inquiry {
  Settings settings;
};

using Command = std::variant<Notice, Settings, Inquiry, synth::Options, bench::Options>;

/// `arguments` do not include the program's name. Fails with one line that names the mistake.
Command parse_command_line(std::vector<std::string> arguments, const Environment& environment);

}  // namespace headway::cli
