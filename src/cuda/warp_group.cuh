#pragma once

// Hopper's tensor-core products, which four warps make together, with the right operand in shared memory. Each warp has
// 16 rows of the left operand and of the sums, in the fragments of tensor_core.cuh.

#include "cuda/tensor_core.cuh"

namespace headway::cuda::warp_group {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kExists = true;
#else
inline constexpr bool kExists = false;
#endif

/// The right operand's columns lie 128 bytes apart, from a multiple of 1,024. Their 16-byte chunks are swizzled: chunk
/// c of column n is in place c ^ n % 8. `first` is where the first column has the product's 16 halves.
__device__ __forceinline__ std::uint64_t describe(const void* first) {
  constexpr std::uint64_t kEightColumnsBytes = 1024;
  return shared_address(first) / 16 % (1 << 14) | 1 << 16 | kEightColumnsBytes / 16 << 32 | 1ULL << 62;
}

/// Lets products see what this thread has put in shared memory, once the block has synchronised.
__device__ __forceinline__ void publish() {
  if constexpr (kExists) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Products are started between these two, where nothing else may touch their registers.
__device__ __forceinline__ void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ __forceinline__ void end() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/// Keeps the compiler from moving a use of the sums to between those two. It goes before the one and after the other.
template <int Eights>
__device__ __forceinline__ void pin(float (*sums)[4]) {
#pragma unroll
  for (int i = 0; i < 4 * Eights; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]));
}

#define HEADWAY_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])

/// sums += left · right, for `Eights` times eight columns.
template <int Eights>
__device__ __forceinline__ void multiply_add(float (*sums)[4], const std::uint32_t (&left)[4], std::uint64_t right) {
  if constexpr (Eights == 4) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15},"
        "{%16,%17,%18,%19}, %20, 1, 1, 1, 0;"
        : HEADWAY_SUMS(0), HEADWAY_SUMS(1), HEADWAY_SUMS(2), HEADWAY_SUMS(3)
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right));
  } else {
    static_assert(Eights == 8);
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
        "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, {%32,%33,%34,%35}, %36, 1, 1, 1, 0;"
        : HEADWAY_SUMS(0), HEADWAY_SUMS(1), HEADWAY_SUMS(2), HEADWAY_SUMS(3), HEADWAY_SUMS(4), HEADWAY_SUMS(5),
          HEADWAY_SUMS(6), HEADWAY_SUMS(7)
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "l"(right));
  }
}

#undef HEADWAY_SUMS

}  // namespace headway::cuda::warp_group
