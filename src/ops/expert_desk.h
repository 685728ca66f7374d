#pragma once

// How the device asks the host for help with experts that it lacks. All of this lies in shared memory.

#include "ops/products.h"
#include "ops/step.h"

namespace headway::ops {

/// The host takes rows of a matrix in multiples of this.
inline constexpr int kHostRowUnit = 16;

/// The staging area has two halves, each for this many experts, so that the host fills one while the device reads the
/// other.
inline constexpr int kStagedExperts = 16;

struct ExpertMiss {
  std::int32_t expert = 0;
  std::int32_t place = 0;
  std::int32_t host_rows = 0;  // of gate and of up, which the device does not copy
};

struct ExpertMisses {
  std::int32_t count = 0;
  std::int32_t shared = 0;                              // the first so many have host rows
  std::int32_t chosen[kMaxStepRows * kMaxExpertsUsed];  // [rows][used], in decode
  ExpertMiss list[kMaxExperts];
};

/// The device makes the next call only when it has the answer to the last.
struct ExpertCall {
  Flag called;    // raised to the call's serial number
  Flag staged;    // likewise, in a load that is staged, so that the device copies while the host multiplies
  Flag answered;  // likewise, when all is done
  alignas(64) std::int32_t layer = 0;
  std::int32_t rows = 0;
  std::int32_t first = 0;  // the first miss that this call is about
  ExpertMisses misses;
};

HEADWAY_PORTABLE std::uint32_t call_after(std::uint32_t serial, int calls = 1) { return (serial + calls) % kAborted; }

struct ExpertDesk {
  ExpertCall* call = nullptr;    // null if no load needs the host
  float* inputs = nullptr;       // [rows][width]: what the device would round to int8
  float* sums = nullptr;         // [rows][used][2][gate rows]
  std::byte* staging = nullptr;  // if any load is staged
};

}  // namespace headway::ops
