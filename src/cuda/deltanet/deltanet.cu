#include "cuda/deltanet/phases.h"

namespace headway::cuda {

void launch(Launcher& launcher, const ops::Batch& batch, const ops::DeltaNet& op) {
  if (batch.phase == ops::Phase::decode) return deltanet::decode(launcher, batch, op);
  deltanet::decode(launcher, {batch.step, 0}, op);  // the whole log is acknowledged, so this commits it
  deltanet::prefill(launcher, batch.step, batch.rows, op);
}

}  // namespace headway::cuda
