#pragma once

// Turns a model's ops into whole passes: inputs in, forward pass, token out.

#include <optional>

#include "models/model.h"
#include "ops/ops.h"

namespace headway::engine {

/// The shared memory through which the host and the device speak about one pass. Two slots take turns, so that the host
/// fills one while the device uses the other.
struct Slot {
  ops::Step* step = nullptr;
  Token* tokens = nullptr;        // [rows]
  std::byte* ple_rows = nullptr;  // [rows][PleInput::token_bytes]
  ops::Flag* ple_ready = nullptr;
  ops::Mailbox* mailbox = nullptr;
};

/// Serial numbers run from 1, since a new flag is 0, to just below kAborted, and then begin again.
inline std::uint32_t next_serial(std::uint32_t serial) { return serial % (ops::kAborted - 1) + 1; }

enum class Feed : std::uint8_t {
  known,    // the host has put the tokens and their PLE rows in the slot
  sampled,  // the token is the one that the device sampled last; the host has put its PLE rows in the slot
  staged,   // the same, but the rows come while the pass runs, and `ple_ready` says when
};

/// Runs the layers on `batch.rows` tokens. `batch.step` is the device's copy of the slot's step.
ops::Program body_program(const models::Model& model, const Slot& slot, const ops::Batch& batch, Feed feed);

/// Appends the head for `count` rows from row `first`, which is 0 or at least `count`.
void append_head(ops::Program& program, const models::Model& model, ops::Step* step, int first, int count);

/// Appends the head for the last row, and the sampler.
void append_sampling(ops::Program& program, const models::Model& model, const Slot& slot, const ops::Batch& batch);

/// A program that needs as much working memory as any of at most `rows` rows.
ops::Program largest_program(const models::Model& model, int rows);

}  // namespace headway::engine
