#pragma once

#include "cuda/launch.h"

namespace headway::cuda::deltanet {

/// Commits the acknowledged part of the log, then computes and logs `rows` rows, of which there may be none.
void decode(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op);

/// Advances the stored state, which must be as of step.position, by `rows` rows.
void prefill(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op);

}  // namespace headway::cuda::deltanet
