// Where a thread of a decode product finds itself and its block's shared memory.
#pragma once

#include "cuda/decode/notes.h"
#include "cuda/kernel.cuh"

namespace headway::cuda::decode {

/// The kernel has no other shared memory.
__device__ __forceinline__ unsigned declared_memory() {
  extern __shared__ __align__(128) std::uint8_t decode_memory[];
  return __cvta_generic_to_shared(decode_memory);
}

/// From Hopper on, every use of a shared variable first reads the block's place in its cluster, which is slow. There
/// are no clusters here, so the address is a constant, which the kernel checks as it starts.
__device__ __forceinline__ unsigned memory_start() {
#if __CUDA_ARCH__ >= 900
  return kReservedBytes;
#else
  return declared_memory();
#endif
}

__device__ __forceinline__ Notes& notes() { return *static_cast<Notes*>(__cvta_shared_to_generic(memory_start())); }

/// For an offset of the layout, as copies want it and as a pointer.
__device__ __forceinline__ unsigned block_address(unsigned offset) { return memory_start() + sizeof(Notes) + offset; }
template <class T = std::uint8_t>
__device__ __forceinline__ T* block_memory(unsigned offset) {
  return static_cast<T*>(__cvta_shared_to_generic(block_address(offset)));
}

/// Waits for the previous kernel, and lets the warps that are still spacing out their copies know.
__device__ __forceinline__ void wait_until_due() {
  wait_for_inputs();
#if __CUDA_ARCH__ >= 900
  static_cast<volatile int&>(notes().is_due) = 1;
#endif
}

// These are read anew at each use. The compiler would keep them, and all that follows from them, in local memory,
// since a unit needs every register.
__device__ __forceinline__ unsigned thread_number() {
  unsigned number;
  asm volatile("mov.u32 %0, %tid.x;" : "=r"(number));
  return number;
}
__device__ __forceinline__ unsigned block_number() {
  unsigned number;
  asm volatile("mov.u32 %0, %ctaid.x;" : "=r"(number));
  return number;
}
__device__ __forceinline__ unsigned block_count() {
  unsigned count;
  asm volatile("mov.u32 %0, %nctaid.x;" : "=r"(count));
  return count;
}
__device__ __forceinline__ unsigned tile_number() {
  unsigned number;
  asm volatile("mov.u32 %0, %ctaid.y;" : "=r"(number));
  return number;
}

__device__ __forceinline__ int warp_number() { return alike(thread_number() / kWarp); }

}  // namespace headway::cuda::decode
