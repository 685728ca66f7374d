#pragma once

// Asynchronous copies of weights into a warp's own slots of shared memory.

#include "cuda/decode/layout.h"
#include "cuda/kernel.cuh"

namespace headway::cuda::decode {

/// A warp's copies complete in the order in which it starts them. All its lanes make every call together. Weights are
/// read once a step, so they are the first to leave the L2 cache, where activations, state and code then survive.
class Slots {
 public:
  __device__ __forceinline__ Slots(std::uint8_t* memory, int count)
      : memory_(memory + threadIdx.x / kWarp * count * kSlotBytes), count_(count) {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x % kWarp < kMaxSlots) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(threadIdx.x % kWarp)) : "memory");
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncwarp();
#endif
  }

  [[nodiscard]] __device__ __forceinline__ int count() const { return count_; }
  [[nodiscard]] __device__ __forceinline__ int slot(int turn) const { return turn & (count_ - 1); }

  /// Starts copy number `turn`. The address and size are multiples of 16.
  __device__ __forceinline__ void start(int turn, const std::uint8_t* from, int bytes) const {
    const unsigned to = __cvta_generic_to_shared(memory_ + slot(turn) * kSlotBytes);
    std::uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x % kWarp != 0) return;
    const unsigned arrival = barrier(slot(turn));
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrival), "r"(bytes) : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
        :
        : "r"(to), "l"(from), "r"(bytes), "r"(arrival), "l"(policy)
        : "memory");
#else
    for (int at = threadIdx.x % kWarp * 16; at < bytes; at += kWarp * 16) {
      asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                   :
                   : "r"(to + at), "l"(from + at), "l"(policy)
                   : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  /// Waits for copy number `turn` and returns its bytes. `newest` says that no later copy has been started.
  __device__ __forceinline__ const std::uint8_t* wait(int turn, [[maybe_unused]] bool newest) const {
#if __CUDA_ARCH__ >= 900
    const int phase = turn >> (count_ - 1) & 1;
    for (unsigned done = 0; done == 0;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier(slot(turn))), "r"(phase)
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
    return memory_ + slot(turn) * kSlotBytes;
  }

 private:
  static_assert(kMaxSlots == 2, "slot() and wait() count on one slot or two");

  __device__ __forceinline__ static unsigned barrier(int slot) {
    __shared__ std::uint64_t barriers[kWarps][kMaxSlots];
    return __cvta_generic_to_shared(&barriers[threadIdx.x / kWarp][slot]);
  }

  std::uint8_t* memory_;
  int count_;
};

}  // namespace headway::cuda::decode
