#pragma once

// The ops by which a pass gets what the host supplies, and says that it is done.

#include <chrono>

#include "ops/operands.h"

namespace headway::ops {

/// Copies the step from shared memory, with as many parts as the batch has, and notes the time in step.usage.
/// A part that `follows` begins at its sequence's cursor. Each draft pass gets a step of its own, in the memory after
/// the batch's: number i, from 1, has row i − 1 of each part.
struct Begin {
  const Step* from = nullptr;
  const std::int32_t* cursors = nullptr;  // [sequences]
  int drafts = 0;

  /// What step number `step` has for a part that the host gave.
  [[nodiscard]] HEADWAY_PORTABLE Part place(Part part, int step) const {
    if (part.follows != 0) part.position = cursors[part.sequence];
    if (step > 0) {
      part.position += step - 1;
      part.rows = 1;
    }
    return part;
  }
};

/// Copies from shared or device memory to either. With a flag, it first waits for the flag to reach step.serial,
/// and adds the time to step.usage; if the flag is aborted or `patience` runs out, it copies nothing and poisons the
/// step. Only one Fetch after each Begin may have a flag, since it uses up step.fetch_relay. `bytes` is a multiple
/// of 4.
struct Fetch {
  void* to = nullptr;
  const void* from = nullptr;
  size_t bytes = 0;
  const Flag* flag = nullptr;
  std::chrono::milliseconds patience{30'000};
};

/// Decodes the table's row for each row's token, and repeats it `copies` times. Without texts, each row takes the
/// table's next `per_row` rows instead, side by side.
struct Embed {
  Matrix table;
  Texts texts;
  int per_row = 1;
  int copies = 1;
  float* out = nullptr;  // [rows][copies][per_row][table.cols]

  [[nodiscard]] HEADWAY_PORTABLE int table_row(const Batch& batch, int row, int index) const {
    if (texts.tokens == nullptr) return row * per_row + index;
    return texts.of(batch.part_of(row).sequence)[batch.position(row)];
  }
};

/// Raises a flag in shared memory to step.serial, plus kAborted if the step is poisoned.
struct Signal {
  Flag* flag = nullptr;
};

}  // namespace headway::ops
