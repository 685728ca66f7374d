#pragma once

#include <atomic>

#include "engine/request.h"
#include "engine/sequence.h"

namespace headway::engine {

struct Job {
  Request request;
  Listener& listener;
  std::atomic<bool> cancelled = false;
};

/// Runs one request on `sequence`, giving its tokens to the listener, and keeps `outcome` up to date as it goes. It
/// returns as soon as the ending is known: the device may still be busy with a step that was discarded.
void generate(Sequence& sequence, const Job& job, int ubatch, Outcome& outcome);

}  // namespace headway::engine
