#pragma once

// Tensor-core products and the copies that feed them, as sm_80 and later have them.
//
// A warp holds a matrix in fragments. With g = lane / 4 and t = lane % 4, its registers are:
//
//   sums   16 × 8 floats     (g, 2t) (g, 2t+1) (g+8, 2t) (g+8, 2t+1)
//   left   16 × 16 halves    the pairs that begin at (g, 2t) (g+8, 2t) (g, 2t+8) (g+8, 2t+8)
//   right  16 × 8 halves     the pairs that begin at (2t, g) (2t+8, g), and run down the column

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/kernel.cuh"

namespace headway::cuda {

__device__ __forceinline__ __half2 as_halves(std::uint32_t word) { return reinterpret_cast<const __half2&>(word); }
__device__ __forceinline__ std::uint32_t as_word(__half2 pair) { return reinterpret_cast<const std::uint32_t&>(pair); }

/// Two floats rounded to halves, the first in the low bits.
__device__ __forceinline__ std::uint32_t pack_halves(float low, float high) {
  return as_word(__floats2half2_rn(low, high));
}

/// sums += left · right
__device__ __forceinline__ void multiply_add(float (&sums)[4], const std::uint32_t (&left)[4], std::uint32_t right0,
                                             std::uint32_t right1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1));
}

/// The same for bfloat16 operands.
__device__ __forceinline__ void multiply_add_bf16(float (&sums)[4], const std::uint32_t (&left)[4],
                                                  std::uint32_t right0, std::uint32_t right1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right0), "r"(right1));
}

__device__ __forceinline__ std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Loads four 8 × 8 matrices of halves from shared memory. Lane 8i + r gives the address of row r of matrix i, aligned
/// to 16 bytes. Register i gets the pair of matrix i that begins at (g, 2t).
__device__ __forceinline__ void load_matrices(std::uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

/// The same, but register i gets the values (2t, g) and (2t + 1, g) of matrix i.
__device__ __forceinline__ void load_matrices_transposed(std::uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

/// Starts to copy 16 aligned bytes from global to shared memory. If not `present`, it writes zeros and reads nothing.
__device__ __forceinline__ void copy_async(void* to, const void* from, bool present = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
}

/// The same for 4 or 8 bytes, which can only go by way of L1.
template <int Bytes>
__device__ __forceinline__ void copy_few_async(void* to, const void* from, bool present) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(Bytes),
               "r"(present ? Bytes : 0)
               : "memory");
}

/// Ends a batch of this thread's copies, which may be empty.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most the newest `Pending` of this thread's batches are under way. Other threads see the bytes after
/// a barrier.
template <int Pending>
__device__ __forceinline__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

}  // namespace headway::cuda
