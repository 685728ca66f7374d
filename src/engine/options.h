#pragma once

#include <cstdint>
#include <optional>

#include "models/load_mode.h"

namespace headway::engine {

struct DeviceChoice {
  enum class Kind : std::uint8_t { automatic, cpu, cuda };
  Kind kind = Kind::automatic;  // the first card if it can be used, else the CPU
  int index = 0;
};

struct Options {
  DeviceChoice device;
  std::optional<int> threads;  // default: one for each core that we may use
  std::optional<int> context;  // default: the model's own, or less if memory is short
  int ubatch = 512;            // the most rows in one prefill pass
  models::LoadMode load_mode = models::LoadMode::mmap;
  models::LazyMode lazy_mode = models::LazyMode::automatic;
  bool ple_prefetch = false;
  bool decode_overlap = false;
};

}  // namespace headway::engine
