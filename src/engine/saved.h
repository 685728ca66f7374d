#pragma once

// What is kept of a sequence in RAM. None of it changes once it is made, so conversations with one beginning share it.

#include <memory>
#include <span>
#include <vector>

#include "base/token.h"
#include "os/memory.h"

namespace headway::engine {

using Blob = std::shared_ptr<const os::HugeMemory>;

/// A sequence's rings at one position. With its pages up to there, that is all that it needs to go on.
struct Checkpoint {
  int position = 0;
  int committed = 0;
  Blob rings;
};

/// The last checkpoint within the first `positions`, or null. They are in ascending order.
const Checkpoint* last_within(std::span<const Checkpoint> checkpoints, int positions);

int common_length(std::span<const Token> one, std::span<const Token> other);

}  // namespace headway::engine
