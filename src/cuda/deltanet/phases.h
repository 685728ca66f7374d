#pragma once

#include "cuda/launch.h"

namespace headway::cuda::deltanet {

/// Commits the acknowledged part of the log, then computes and logs the batch's rows, of which there may be none.
void decode(Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op);

/// Advances the stored state, which must be as of the part's position, by `rows` rows.
void prefill(Launcher& launcher, const ops::Step* step, int rows, const ops::DeltaNet& op);

}  // namespace headway::cuda::deltanet
