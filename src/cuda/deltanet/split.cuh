#pragma once

// Tensor-core products with nearly the precision of floats, and all of their range. A number is split into a bfloat16
// and a second one for what the first misses, and a product takes three multiplications.

#include "cuda/tensor_core.cuh"

namespace headway::cuda::deltanet {

struct SplitPair {
  std::uint32_t coarse;
  std::uint32_t fine;
};

__device__ __forceinline__ SplitPair split(float first, float second) {
  const auto pack = [](float low, float high) {
    std::uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  };
  const std::uint32_t coarse = pack(first, second);
  return {coarse, pack(first - __uint_as_float(coarse << 16), second - __uint_as_float(coarse & 0xffff0000))};
}

/// Rows are padded so that eight of them cover all banks of shared memory.
template <int Rows, int Columns>
struct alignas(16) SplitMatrix {
  std::uint16_t coarse[Rows][Columns + 8];
  std::uint16_t fine[Rows][Columns + 8];

  __device__ __forceinline__ void set(int row, int column, float value) {
    const SplitPair pair = split(value, 0);
    coarse[row][column] = static_cast<std::uint16_t>(pair.coarse);
    fine[row][column] = static_cast<std::uint16_t>(pair.fine);
  }

  __device__ __forceinline__ void set(int row, int column, float4 values) {
    const SplitPair low = split(values.x, values.y);
    const SplitPair high = split(values.z, values.w);
    *reinterpret_cast<uint2*>(&coarse[row][column]) = {low.coarse, high.coarse};
    *reinterpret_cast<uint2*>(&fine[row][column]) = {low.fine, high.fine};
  }
};

inline constexpr int kStripRows = 16;

/// A matrix of kStripRows by `Width` floats in a warp's registers. The result of one product is already laid out as the
/// left side of the next, whose right side lies in shared memory.
template <int Width>
struct Strip {
  float sums[Width / 8][4] = {};

  /// Calls `function(value, row, column)` for this lane's values.
  template <class Function>
  __device__ __forceinline__ void each(Function function) {
    const int g = threadIdx.x % kWarp / 4;
    const int t = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) function(sums[i / 4][i % 4], g + i % 4 / 2 * 8, i / 4 * 8 + 2 * t + i % 2);
  }

  __device__ __forceinline__ void subtract(const Strip& other) {
#pragma unroll
    for (int i = 0; i < Width / 2; ++i) sums[i / 4][i % 4] -= other.sums[i / 4][i % 4];
  }

  /// Adds left · right.
  template <int Depth>
  __device__ __forceinline__ void add_product(const Strip<Depth>& left, const SplitMatrix<Depth, Width>& right) {
    const int lane = threadIdx.x % kWarp;
    add(left, right, [&](auto& out, const auto& part, int k, int n) {
      load_matrices_transposed(out, &part[k + lane % 16][n + lane / 16 * 8]);
    });
  }

  /// Adds left · rightᵀ.
  template <int Depth>
  __device__ __forceinline__ void add_transposed(const Strip<Depth>& left, const SplitMatrix<Width, Depth>& right) {
    const int lane = threadIdx.x % kWarp;
    add(left, right, [&](auto& out, const auto& part, int k, int n) {
      load_matrices(out, &part[n + lane / 16 * 8 + lane % 8][k + lane / 8 % 2 * 8]);
    });
  }

 private:
  template <int Depth, class Right, class Load>
  __device__ __forceinline__ void add(const Strip<Depth>& left, const Right& right, Load load) {
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      std::uint32_t left_coarse[4];
      std::uint32_t left_fine[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* values = &left.sums[k / 8 + i / 2][i % 2 * 2];
        const SplitPair pair = split(values[0], values[1]);
        left_coarse[i] = pair.coarse;
        left_fine[i] = pair.fine;
      }
#pragma unroll
      for (int n = 0; n < Width; n += 16) {
        std::uint32_t coarse[4];
        std::uint32_t fine[4];
        load(coarse, right.coarse, k, n);
        load(fine, right.fine, k, n);
        add_fragments(n, left_coarse, coarse);
        add_fragments(n, left_fine, coarse);
        add_fragments(n, left_coarse, fine);
      }
    }
  }

  __device__ __forceinline__ void add_fragments(int n, const std::uint32_t (&left)[4],
                                                const std::uint32_t (&right)[4]) {
    multiply_add_bf16(sums[n / 8], left, right[0], right[1]);
    multiply_add_bf16(sums[n / 8 + 1], left, right[2], right[3]);
  }
};

}  // namespace headway::cuda::deltanet
