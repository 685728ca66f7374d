#pragma once

// Asynchronous copies of weights into a warp's own slots, at the start of the block's dynamic shared memory.

#include "cuda/decode/layout.h"
#include "cuda/kernel.cuh"

namespace headway::cuda::decode {

template <class T = std::uint8_t>
__device__ __forceinline__ T* block_memory(unsigned offset) {
  extern __shared__ __align__(128) std::uint8_t decode_memory[];
  return reinterpret_cast<T*>(decode_memory + offset);
}

/// This thread's warp, in a form that tells the compiler that all lanes agree, which spares it guarding every shuffle.
__device__ __forceinline__ int warp_number() { return __shfl_sync(kWholeWarp, threadIdx.x / kWarp, 0); }

/// A warp's copies complete in the order in which it starts them. All its lanes make every call together. Weights are
/// read once a step, so they are the first to leave the L2 cache, where activations, state and code then survive.
class Slots {
 public:
  __device__ __forceinline__ Slots(int warp, int count) : first_(warp * count), count_(count) {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x % kWarp < count) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(threadIdx.x % kWarp)) : "memory");
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncwarp();
#endif
  }

  [[nodiscard]] __device__ __forceinline__ int count() const { return count_; }
  /// The number, within the block, of the slot for copy number `turn`.
  [[nodiscard]] __device__ __forceinline__ int slot(int turn) const { return first_ + (turn & (count_ - 1)); }

  /// Starts copy number `turn` as the one lane that `owns` it says. The address and size are multiples of 16.
  __device__ __forceinline__ void start(int turn, bool owns, const std::uint8_t* from, int bytes) const {
    const unsigned to = __cvta_generic_to_shared(block_memory(slot(turn) * kSlotBytes));
    std::uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
#if __CUDA_ARCH__ >= 900
    if (!owns) return;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier(turn)), "r"(bytes) : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
        :
        : "r"(to), "l"(from), "r"(bytes), "r"(barrier(turn)), "l"(policy)
        : "memory");
#else
    const int owner = __ffs(__ballot_sync(kWholeWarp, owns)) - 1;
    const std::uint64_t address = __shfl_sync(kWholeWarp, reinterpret_cast<std::uint64_t>(from), owner);
    bytes = __shfl_sync(kWholeWarp, bytes, owner);
    for (int at = threadIdx.x % kWarp * 16; at < bytes; at += kWarp * 16) {
      asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                   :
                   : "r"(to + at), "l"(address + at), "l"(policy)
                   : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  /// Waits for copy number `turn`. `newest` says that no later copy has been started.
  __device__ __forceinline__ void wait([[maybe_unused]] int turn, [[maybe_unused]] bool newest) const {
#if __CUDA_ARCH__ >= 900
    const int phase = turn >> (count_ - 1) & 1;
    for (unsigned done = 0; done == 0;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier(turn)), "r"(phase)
                   : "memory");
    }
#else
    if (newest) {
      asm volatile("cp.async.wait_group 0;" ::: "memory");
    } else {
      asm volatile("cp.async.wait_group 1;" ::: "memory");
    }
#endif
    __syncwarp();
  }

 private:
  static_assert(kMaxSlots == 2, "slot() and wait() count on one slot or two");

  [[nodiscard]] __device__ __forceinline__ unsigned barrier(int turn) const {
    __shared__ std::uint64_t barriers[kWarps * kMaxSlots];
    return __cvta_generic_to_shared(barriers + slot(turn));
  }

  int first_;
  int count_;
};

}  // namespace headway::cuda::decode
