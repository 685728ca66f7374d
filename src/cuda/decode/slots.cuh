#pragma once

// Asynchronous copies of weights into a warp's own slots.

#include "cuda/decode/block.cuh"

namespace headway::cuda::decode {

/// One side of a piece, on its way. The address and the size are multiples of 16.
struct Copy {
  const std::uint8_t* from;
  unsigned bytes;
};

/// A warp waits for its copies in the order in which it starts them. Its lanes make every call together, the even ones
/// for one side and the odd ones for the other. Weights are read once a step, so they are the first to leave the L2
/// cache, where activations, state and code then survive.
class Slot {
 public:
#if __CUDA_ARCH__ >= 900
  static constexpr int kCopyingLanes = 2;
#else
  static constexpr int kCopyingLanes = kWarp;
#endif

  /// `uses` counts the copies that it has held before.
  __device__ __forceinline__ Slot(const Layout& layout, int number, int uses = 0)
      : layout_(layout), uses_(uses), number_(number) {}

  /// The number of a warp's other slot. They go backwards, so that the warps with the first pieces are the last to get
  /// more.
  __device__ __forceinline__ static int other(int number) { return kMaxSlots - 1 - number; }

  /// Once, before the block synchronises and any copy starts.
  __device__ __forceinline__ void open() const {
#if __CUDA_ARCH__ >= 900
    if (lane() == 0) asm volatile("mbarrier.init.shared::cta.b64 [%0], 2;" ::"r"(barrier()) : "memory");
#endif
  }

  [[nodiscard]] __device__ __forceinline__ unsigned lane() const { return lane_; }

  /// Where in the block's memory this lane's side lies, and what describes it.
  [[nodiscard]] __device__ __forceinline__ unsigned offset() const {
    return layout_.weights + side_number() * layout_.side_bytes;
  }
  [[nodiscard]] __device__ __forceinline__ Side& side() const { return block_memory<Side>(0)[side_number()]; }

  /// For the copying lanes.
  __device__ __forceinline__ void start(const Copy& copy) const {
    const unsigned to = block_address(offset());
#if __CUDA_ARCH__ >= 900
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier()), "r"(copy.bytes) : "memory");
    if (copy.bytes == 0) return;
    asm volatile(
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;"
        :
        : "r"(to), "l"(copy.from), "r"(copy.bytes), "r"(barrier()), "l"(policy())
        : "memory");
#else
#pragma unroll 1
    for (unsigned at = lane() / 2 * 16; at < copy.bytes; at += kWarp / 2 * 16) {
      asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;"
                   :
                   : "r"(to + at), "l"(copy.from + at), "l"(policy())
                   : "memory");
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
  }

  /// Lets copies overwrite what this thread has put in the slots or their barriers, once the block has synchronised.
  __device__ __forceinline__ static void release() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  /// Waits for the copy. `newest` says that the warp has started no later one.
  __device__ __forceinline__ void wait([[maybe_unused]] bool newest) const {
#if __CUDA_ARCH__ >= 900
    while (!has_arrived()) {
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

  /// Waits for another warp's copy, unless the block is due.
  __device__ __forceinline__ void give_way() const {
#if __CUDA_ARCH__ >= 900
    while (!has_arrived() && static_cast<volatile int&>(notes().is_due) == 0) {
    }
#endif
  }

 private:
  /// May wait a little.
  [[nodiscard]] __device__ __forceinline__ bool has_arrived() const {
    constexpr unsigned kNanoseconds = 300;
    unsigned done = 0;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2, %3; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier()), "r"(uses_ & 1), "n"(kNanoseconds)
                 : "memory");
    return done != 0;
  }

  __device__ __forceinline__ static std::uint64_t policy() {
    std::uint64_t made;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(made));
    return made;
  }

  [[nodiscard]] __device__ __forceinline__ unsigned side_number() const { return 2 * number_ + lane() % 2; }

  [[nodiscard]] __device__ __forceinline__ unsigned barrier() const {
    return memory_start() + offsetof(Notes, barriers) + number_ * sizeof(std::uint64_t);
  }

  const Layout& layout_;
  int uses_;
  unsigned number_;  // within the block
  unsigned lane_ = thread_number() % kWarp;
};

}  // namespace headway::cuda::decode
