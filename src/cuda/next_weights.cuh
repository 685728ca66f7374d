// A kernel that leaves the next product no room to start early brings that one's weights into the L2 cache instead.
#pragma once

#include <algorithm>

#include "cuda/kernel.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda {

struct NextWeights {
  const std::byte* data = nullptr;
  unsigned blocks = 0;
  unsigned block_bytes = 0;

  /// For the first `blocks` of a grid to share.
  static NextWeights of(const Launcher& launcher, unsigned blocks) {
    constexpr size_t kMostBytes = size_t{16} << 20;
    const auto* next = launcher.next<ops::ProjectAdd>();
    if (next == nullptr) return {};
    const auto bytes = static_cast<unsigned>(std::min(next->weights.bytes(), kMostBytes));
    return {next->weights.data, blocks, bytes / blocks / 16 * 16};
  }

  /// For one thread of each block.
  __device__ __forceinline__ void ask() const {
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    if (block < blocks && block_bytes > 0) prefetch(data + block * block_bytes, block_bytes);
  }
};

}  // namespace headway::cuda
