#pragma once

#include <set>
#include <span>

#include "bench/device/work.h"
#include "ops/ops.h"

namespace headway::bench {

struct StageWork {
  Work work;
  std::set<quant::Format> formats;  // of its matrices and caches
};

/// For parts that all begin at `position`. An Experts stage needs its router's logits, since it reads each expert that
/// some row chooses once.
StageWork count_work(const ops::Stage& stage, int position, std::span<const float> router_logits = {});

}  // namespace headway::bench
