#pragma once

// What the host and the device tell each other about one pass through the model.

#include <cstdint>

#include "base/portable.h"
#include "base/token.h"

namespace headway::ops {

/// The most rows in a decode step.
inline constexpr int kMaxStepRows = 16;

/// How far computed rows may run ahead of committed ones: two steps.
inline constexpr int kLogRows = 2 * kMaxStepRows;

inline constexpr int kMaxBannedTokens = 16;

/// See `Sample` for what each value does. The defaults are greedy.
struct Sampling {
  float temperature = 0;
  std::int32_t top_k = 0;
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;
  std::int32_t banned_count = 0;
  Token banned[kMaxBannedTokens] = {};
};

/// All that changes from one step to the next. Ops read it from device memory, so one recorded program serves every
/// step. Invariants: committed <= acknowledged <= position; in decode, position + rows - committed <= kLogRows; in
/// prefill, acknowledged == position and position - committed <= kLogRows.
struct Step {
  std::uint32_t serial = 0;       // what this step's flags are raised to; below kAborted
  std::int32_t position = 0;      // of the first row
  std::int32_t rows = 0;          //
  std::int32_t committed = 0;     // the stored recurrent state covers the positions before this one
  std::int32_t acknowledged = 0;  // the host will never take back a position before this one
  std::uint32_t poisoned = 0;     // set on the device when a staged input did not arrive
  Sampling sampling;
};

/// A word of shared memory that one side raises to a step's serial number, to say that some data is in place.
struct alignas(64) Flag {
  std::uint32_t value = 0;
};

/// Added to the serial number to say that the data will never come.
inline constexpr std::uint32_t kAborted = 1U << 31;

/// Where the device posts the tokens that it sampled. It lies in shared memory.
struct Mailbox {
  Token tokens[kMaxStepRows] = {};
  Flag flag;
};

/// The uniform draw, strictly between 0 and 1, that `token` gets at `position`. Being a pure function, it has no state
/// to restore when a step is discarded.
HEADWAY_PORTABLE float uniform_draw(std::uint64_t seed, std::int32_t position, Token token) {
  const auto mix = [](std::uint64_t x) {  // the SplitMix64 finaliser
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL;
    return x ^ x >> 31;
  };
  const std::uint64_t counter = static_cast<std::uint64_t>(position) << 32 | static_cast<std::uint32_t>(token);
  const std::uint64_t bits = mix(mix(seed) + (counter + 1) * 0x9e3779b97f4a7c15ULL);
  return (static_cast<float>(bits >> 41) + 0.5F) * 0x1p-23F;
}

}  // namespace headway::ops
