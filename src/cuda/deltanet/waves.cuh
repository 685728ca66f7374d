// The blocks for many sequences do not all fit beside the product before them, and leave no room for the one after.
// Those that come late then find their first reads in the L2 cache.
#pragma once

#include <algorithm>

#include "cuda/deltanet/common.cuh"
#include "cuda/next_weights.cuh"

namespace headway::cuda::deltanet {

/// The blocks of a part take a slice of a head each.
struct Waves {
  int parts = 0;  // in the first wave; 0 if that has all
  NextWeights weights;

  /// One thread asks for that of the block that does the same work a wave later.
  __device__ __forceinline__ void prefetch_state(const ops::DeltaNet& op, const ops::Step* step) const {
    if (parts == 0 || blockIdx.z + parts >= gridDim.z) return;
    const unsigned columns = kHead / gridDim.x;
    prefetch(&state_at(op, step->parts[blockIdx.z + parts].sequence, blockIdx.y, blockIdx.x * columns, 0),
             columns * kHead * sizeof(float));
  }
};

inline Waves plan_waves(const Launcher& launcher, dim3 blocks, int blocks_beside_product) {
  const unsigned part_blocks = blocks.x * blocks.y;
  const unsigned parts = std::max(1U, blocks_beside_product * launcher.card.multiprocessors / part_blocks);
  return parts < blocks.z ? Waves{static_cast<int>(parts), NextWeights::of(launcher, parts * part_blocks)} : Waves{};
}

}  // namespace headway::cuda::deltanet
