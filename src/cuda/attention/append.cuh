#pragma once

// The first kernel of Attention: it adds the rows' keys and values to the cache, and readies what the next one reads.

#include "cuda/attention/rotor.cuh"
#include "cuda/attention/work.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda::attention {

inline constexpr int kAppendWarps = 4;

/// Asks for the first `positions` of the cache to be brought into L2, while the kernel ahead is still running.
__device__ __forceinline__ void prefetch_cache([[maybe_unused]] const Work& work, [[maybe_unused]] int positions) {
#if __CUDA_ARCH__ >= 900
  constexpr int kRun = 16;
  const int runs = positions / kRun * work.op.kv_heads;
  const int bytes = kRun * work.op.head_size * static_cast<int>(sizeof(ops::Half));
  for (int run = threadIdx.x * gridDim.x + blockIdx.x; run < runs; run += gridDim.x * blockDim.x) {
    const size_t offset = work.cache_offset(run % work.op.kv_heads, run / work.op.kv_heads * kRun);
    for (const ops::Half* cache : {work.op.key_cache, work.op.value_cache}) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(cache + offset), "r"(bytes));
    }
  }
#endif
}

/// One warp turns a row's list of blocks into its mask, which includes the unfinished block.
__device__ __forceinline__ void write_mask(const Work& work, int row, int position) {
  __shared__ std::uint32_t masks[kAppendWarps][kMaskWords];
  std::uint32_t* mask = masks[threadIdx.x / kWarp];
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  for (int word = lane; word < kMaskWords; word += kWarp) mask[word] = 0;
  __syncwarp();
  const Visible visible = work.visible(row, position);
  for (int key = lane * ops::kIndexerBlock; key < visible.count; key += kWarp * ops::kIndexerBlock) {
    const int block = visible.position(key) / ops::kIndexerBlock;
    atomicOr(&mask[block / kMaskBits], 1U << block % kMaskBits);
  }
  __syncwarp();
  for (int word = lane; word < kMaskWords; word += kWarp) work.masks[row * kMaskWords + word] = mask[word];
}

/// A warp for each row and KV head. Further blocks only prefetch.
template <int Size>
__global__ void __launch_bounds__(kAppendWarps* kWarp) append(const Work work, int prefetch_positions) {
  const ops::Attention& op = work.op;
  const int item = static_cast<int>(blockIdx.x * kAppendWarps + threadIdx.x / kWarp);
  const int row = item / op.kv_heads;
  const int kv_head = item % op.kv_heads;
  const int position = work.step->position + row;
  const Rotor<Size> rotor(op.key_norm, op.rope);
  prefetch_cache(work, min(work.step->position, prefetch_positions));
  wait_for_inputs();
  if (row >= work.rows) return;

  constexpr int kPairs = Rotor<Size>::kPairs;
  const size_t from = static_cast<size_t>(item) * Size;
  const size_t to = work.cache_offset(kv_head, position);
  const unsigned lane = threadIdx.x % kWarp;
  const auto key = rotor.load(op.keys + from);
  float2 value[kPairs];
#pragma unroll
  for (int i = 0; i < kPairs; ++i) value[i] = reinterpret_cast<const float2*>(op.values + from)[i * kWarp + lane];
  rotor.store(key, position, op.key_cache + to);
#pragma unroll
  for (int i = 0; i < kPairs; ++i) {
    reinterpret_cast<std::uint32_t*>(op.value_cache + to)[i * kWarp + lane] = pack_halves(value[i].x, value[i].y);
  }
  if (work.masks != nullptr && kv_head == 0 && position < kMaskedReach) write_mask(work, row, position);
}

}  // namespace headway::cuda::attention
