#pragma once

#include <chrono>
#include <cstdint>

namespace headway::cpu {

/// The clock of ops::Usage.
inline std::uint64_t clock_nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace headway::cpu
