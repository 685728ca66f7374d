#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/options.h"

namespace headway::engine {

class LoadedModel;
class Stepper;

/// A speed-up, and whether this run has it.
struct Path {
  std::string_view name;
  bool active = false;
  std::string_view reason;  // why it is not active
  std::string log_line;     // empty if the lines of the other paths say it all
};

/// Every path. Whether one is active is asked of the part that does the work; `options` only explain why not.
std::vector<Path> list_paths(const Options& options, const LoadedModel& loaded, const Stepper& stepper);

}  // namespace headway::engine
