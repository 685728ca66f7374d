#pragma once

// Asynchronous copies of weights into the slots of a block's shared memory.

#include "cuda/decode/block.cuh"

namespace headway::cuda::decode {

/// One side of a piece, on its way. The address and the size are multiples of 16.
struct Copy {
  const std::uint8_t* from;
  unsigned bytes;
};

/// One use of a slot. A warp's lanes make every call together, the even ones for one side and the odd ones for the
/// other. Weights are read once a step, so they are the first to leave the L2 cache, where activations, state and code
/// then survive.
class Slot {
 public:
#if __CUDA_ARCH__ >= 900
  static constexpr int kCopyingLanes = 2;
#else
  static constexpr int kCopyingLanes = kWarp;
#endif

  /// A ticket is a byte that is not 0. It has the slot's number, above a bit that changes with each use.
  __device__ __forceinline__ static unsigned first_ticket(int number) { return 2 * kMaxSlots + 2 * number; }
  [[nodiscard]] __device__ __forceinline__ unsigned ticket() const { return ticket_; }
  [[nodiscard]] __device__ __forceinline__ unsigned number() const { return twice_number() / 2; }

  __device__ __forceinline__ Slot(const Layout& layout, unsigned ticket) : layout_(layout), ticket_(ticket) {}
  __device__ __forceinline__ static Slot first_use(const Layout& layout, int number) {
    return {layout, first_ticket(number)};
  }
  [[nodiscard]] __device__ __forceinline__ Slot next_use() const { return {layout_, ticket_ ^ 1}; }

  /// Once, before the block synchronises and any copy starts.
  __device__ __forceinline__ void open() const {
    if (lane() == 0) asm volatile("mbarrier.init.shared.b64 [%0], 2;" ::"r"(barrier()) : "memory");
  }

  [[nodiscard]] __device__ __forceinline__ unsigned lane() const { return lane_; }

  /// Where in the block's memory this lane's side lies, and what describes it.
  [[nodiscard]] __device__ __forceinline__ unsigned offset() const { return side_number() * layout_.side_bytes; }
  [[nodiscard]] __device__ __forceinline__ Side& side() const { return notes().sides[number()][lane_ % 2]; }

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
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(barrier()) : "memory");
    __syncwarp();
    if (lane() < 2) asm volatile("{ .reg .b64 s; mbarrier.arrive.shared.b64 s, [%0]; }" ::"r"(barrier()) : "memory");
#endif
  }

  /// Lets copies overwrite what this thread has put in the slots or their barriers, once the block has synchronised.
  __device__ __forceinline__ static void allow_copies() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  }

  /// The same for what another kernel has put in global memory, as far as this thread has seen.
  __device__ __forceinline__ static void allow_copies_of_new_weights() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.proxy.async.global;" ::: "memory");
#endif
  }

  /// Waits for the copy, and for its description.
  __device__ __forceinline__ void wait() const {
#if __CUDA_ARCH__ >= 900
    for (unsigned done = 0; done == 0;) {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier()), "r"(ticket_ & 1)
                   : "memory");
    }
#else
    while (!has_arrived()) __nanosleep(32);
#endif
    __syncwarp();
  }

  /// Waits for another warp's copy, unless the block is due. It polls, since a warp that sleeps on the barrier does so
  /// for microseconds, whatever limit it is given.
  __device__ __forceinline__ void give_way() const {
#if __CUDA_ARCH__ >= 900
    while (!has_arrived() && static_cast<volatile int&>(notes().is_due) == 0) __nanosleep(64);
#endif
  }

 private:
  [[nodiscard]] __device__ __forceinline__ bool has_arrived() const {
    unsigned done = 0;
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier()), "r"(ticket_ & 1)
                 : "memory");
    return done != 0;
  }

  __device__ __forceinline__ static std::uint64_t policy() {
    std::uint64_t made;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(made));
    return made;
  }

  [[nodiscard]] __device__ __forceinline__ unsigned twice_number() const { return ticket_ & (2 * kMaxSlots - 2); }
  [[nodiscard]] __device__ __forceinline__ unsigned side_number() const { return twice_number() | lane_ % 2; }

  [[nodiscard]] __device__ __forceinline__ unsigned barrier() const {
    return memory_start() + offsetof(Notes, barriers) + twice_number() * (sizeof(std::uint64_t) / 2);
  }

  const Layout& layout_;
  unsigned ticket_;
  unsigned lane_ = thread_number() % kWarp;
};

}  // namespace headway::cuda::decode
