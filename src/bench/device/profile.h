#pragma once

// Where the time of a model's passes goes.

#include <string>
#include <string_view>
#include <vector>

#include "bench/device/laps.h"
#include "bench/device/stage_work.h"
#include "bench/options.h"

namespace headway::bench {

/// The most that the device does in a second.
struct Peak {
  double rate = 0;
  std::string source;  // "given", or the product that reached it
};

struct PassProfile {
  struct Stage {
    std::string_view kind;
    StageWork counted;
  };

  ops::Phase phase = ops::Phase::decode;
  int rows = 0;
  int streams = 1;
  int first_position = 0;  // of the first stream, over all runs
  int end_position = 0;
  std::vector<Stage> stages;
  std::vector<Laps::Times> rounds;
};

struct Profile {
  std::string model;
  bool stand_in = false;
  std::string device;
  std::string driver;
  int lead = 0;
  Peak bytes;
  Peak operations;
  std::vector<PassProfile> passes;
};

/// Loads the model in this process, and times a pass for each of the numbers of rows.
Profile take_profile(const Options& options);

}  // namespace headway::bench
