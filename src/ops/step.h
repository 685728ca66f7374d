#pragma once

// What the host tells the device about one pass through the model.

#include <cstddef>
#include <cstdint>

#include "base/portable.h"

namespace headway::ops {

/// The most rows in a decode step.
inline constexpr int kMaxStepRows = 16;

/// How far computed rows may run ahead of committed ones: as far as two full steps do.
inline constexpr int kLogRows = 2 * kMaxStepRows;

/// One sequence's consecutive rows in a pass. Invariants: committed <= acknowledged <= position; in decode,
/// position + rows - committed <= kLogRows; in prefill, acknowledged == position and position - committed <= kLogRows.
struct Part {
  std::int32_t sequence = 0;      // whose state, caches and text the rows use; no other part of the pass has it
  std::int32_t position = 0;      // of the first row
  std::int32_t rows = 0;          //
  std::int32_t committed = 0;     // the stored recurrent state covers the positions before this one
  std::int32_t acknowledged = 0;  // the host will never take back a position before this one
  std::int32_t follows = 0;       // if not 0, the step before settles the position; see Begin
  std::int32_t dropped = 0;       // of the last rows, which hold drafts that will not be accepted; set on the device
};

/// What a pass took. Times are nanoseconds on the device's own clock.
struct Usage {
  std::uint64_t began = 0;
  std::uint64_t waited = 0;         // for staged inputs
  std::uint32_t experts = 0;        // that LoadExperts was asked for, each once a layer
  std::uint32_t expert_misses = 0;  // of them, those that had no whole slot
};

/// In the device's memory: what it knows of a flag that many of its threads wait for. It serves for one wait.
enum class Relay : std::uint32_t { idle, watching, raised, failed };  // NOLINT(performance-enum-size): it is atomic

/// All that changes from one step to the next. Ops read it from device memory, so one recorded program serves every
/// step with the same number of parts.
struct Step {
  std::uint32_t serial = 0;    // what this step's flags are raised to; below kAborted
  std::uint32_t poisoned = 0;  // set on the device when a staged input did not arrive
  Part parts[kMaxStepRows];
  Usage usage;  // set on the device
  Relay fetch_relay = Relay::idle;
  Relay masks_relay = Relay::idle;
};

enum class Phase : std::uint8_t {
  decode,   // up to kMaxStepRows rows, which the host may still take back
  prefill,  // any number of rows of one part, all final
};

/// The rows that an op works on: equally many of each part, part after part.
struct Batch {
  Step* step = nullptr;
  int rows = 0;
  Phase phase = Phase::decode;
  int parts = 1;

  [[nodiscard]] HEADWAY_PORTABLE int part_rows() const { return rows / parts; }
  [[nodiscard]] HEADWAY_PORTABLE const Part& part_of(int row) const { return step->parts[row / part_rows()]; }
  [[nodiscard]] HEADWAY_PORTABLE int position(int row) const { return part_of(row).position + row % part_rows(); }
  [[nodiscard]] HEADWAY_PORTABLE bool ends_part(int row) const { return (row + 1) % part_rows() == 0; }
  /// Whether nothing depends on the row's results, so that an op may leave any values there.
  [[nodiscard]] HEADWAY_PORTABLE bool is_idle(int row) const {
    return row % part_rows() >= part_rows() - part_of(row).dropped;
  }
};

/// A word of shared memory that one side raises to a step's serial number, to say that some data is in place.
struct alignas(64) Flag {
  std::uint32_t value = 0;
};

/// Added to the serial number to say that the data will never come.
inline constexpr std::uint32_t kAborted = 1U << 31;

/// What the device raises a flag to at the end of `step`.
HEADWAY_PORTABLE std::uint32_t verdict(const Step& step) { return step.serial + (step.poisoned != 0 ? kAborted : 0); }

}  // namespace headway::ops
