// The blocks for several sequences do not all fit beside the product before them, and leave no room for the one after.
// Those that come late then find their first reads in the L2 cache.
#pragma once

#include <algorithm>

#include "cuda/deltanet/common.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda::deltanet {

/// The blocks of a part take a slice of a head each. One thread of every block makes each call.
struct Waves {
  int parts = 0;                       // in the first wave; 0 if that has all
  const std::byte* weights = nullptr;  // of the next product
  unsigned block_bytes = 0;            // of those, for each block of the first wave

  /// For the block that does the same work a wave later.
  __device__ __forceinline__ void prefetch_state(const ops::DeltaNet& op, const ops::Step* step) const {
    if (parts == 0 || blockIdx.z + parts >= gridDim.z) return;
    const unsigned columns = kHead / gridDim.x;
    prefetch(&state_at(op, step->parts[blockIdx.z + parts].sequence, blockIdx.y, blockIdx.x * columns, 0),
             columns * kHead * sizeof(float));
  }

  __device__ __forceinline__ void prefetch_weights() const {
    if (block_bytes == 0 || blockIdx.z >= parts) return;
    prefetch(weights + size_t{(blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x} * block_bytes,
             block_bytes);
  }
};

inline Waves plan_waves(const Launcher& launcher, dim3 blocks, int blocks_beside_product) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  const int part_blocks = static_cast<int>(blocks.x * blocks.y);
  Waves waves{std::max(1, blocks_beside_product * launcher.card.multiprocessors / part_blocks)};
  if (waves.parts >= static_cast<int>(blocks.z)) return {};
  if (const auto* next = launcher.next<ops::ProjectAdd>()) {
    waves.weights = next->weights.data;
    waves.block_bytes = std::min(next->weights.bytes(), kMostBytes) / (waves.parts * part_blocks) / 16 * 16;
  }
  return waves;
}

}  // namespace headway::cuda::deltanet
