#pragma once

#include <cstdint>

namespace headway::models {

/// Where the weights that the host reads are kept. A GPU's weights are always copied to the card.
enum class LoadMode : std::uint8_t {
  none,   // read into allocated memory
  mmap,   // mapped from the file
  mlock,  // mapped, and locked in RAM
};

/// Whether the PLE table stays in its file, whatever the load mode, with rows read as they are needed.
enum class LazyMode : std::uint8_t {
  off,
  on,
  automatic,  // on for a table above 4 GiB
};

}  // namespace headway::models
