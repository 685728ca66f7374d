#pragma once

// Tensor-core products with nearly the precision of floats, and all of their range. A number is split into a bfloat16
// and a second one for what the first misses, and a product takes three multiplications.

#include "cuda/warp_group.cuh"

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

/// The coarse parts, with the fine ones in as many columns after them.
template <int Rows, int Columns>
struct SplitMatrix : warp_group::Tile<Rows, 2 * Columns> {
  __device__ __forceinline__ void set(int row, int column, float value) {
    const SplitPair pair = split(value, 0);
    *this->at(row, column) = static_cast<std::uint16_t>(pair.coarse);
    *this->at(row, Columns + column) = static_cast<std::uint16_t>(pair.fine);
  }

  __device__ __forceinline__ void set(int row, int column, float4 values) {
    const SplitPair low = split(values.x, values.y);
    const SplitPair high = split(values.z, values.w);
    *reinterpret_cast<uint2*>(this->at(row, column)) = {low.coarse, high.coarse};
    *reinterpret_cast<uint2*>(this->at(row, Columns + column)) = {low.fine, high.fine};
  }
};

/// A Strip as the left side of products.
template <int Depth>
struct SplitStrip {
  std::uint32_t coarse[Depth / 16][4];
  std::uint32_t fine[Depth / 16][4];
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

  [[nodiscard]] __device__ __forceinline__ SplitStrip<Width> split() const {
    SplitStrip<Width> out;
#pragma unroll
    for (int i = 0; i < Width / 4; ++i) {
      const SplitPair pair = deltanet::split(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
      out.coarse[i / 4][i % 4] = pair.coarse;
      out.fine[i / 4][i % 4] = pair.fine;
    }
    return out;
  }

  /// Starts to add left · right.
  template <int Depth>
  __device__ __forceinline__ void add_product(const SplitStrip<Depth>& left, const SplitMatrix<Depth, Width>& right) {
    add<warp_group::Right::plain>(left, right);
  }

  /// Starts to add left · rightᵀ.
  template <int Depth>
  __device__ __forceinline__ void add_transposed(const SplitStrip<Depth>& left,
                                                 const SplitMatrix<Width, Depth>& right) {
    add<warp_group::Right::transposed>(left, right);
  }

  /// Waits for this strip's product, after which so many `Later` ones have been started.
  template <int Later = 0>
  __device__ __forceinline__ void finish() {
    warp_group::wait<Later>();
    warp_group::pin<Width / 8>(sums);
  }

 private:
  template <warp_group::Right Way, int Depth, int Rows, int Columns>
  __device__ __forceinline__ void add(const SplitStrip<Depth>& left, const SplitMatrix<Rows, Columns>& right) {
    constexpr bool kIsPlain = Way == warp_group::Right::plain;
    warp_group::pin<Width / 8>(sums);
    warp_group::begin();
#pragma unroll
    for (int k = 0; k < Depth; k += 16) {
      const auto& left_coarse = left.coarse[k / 16];
      const auto& left_fine = left.fine[k / 16];
      if constexpr (warp_group::kExists) {
        const auto from = [&](int part) { return kIsPlain ? right.from(k, part) : right.from(0, part + k); };
        warp_group::multiply_add<Width / 8, Way, true>(sums, left_coarse, from(0));
        warp_group::multiply_add<Width / 8, Way, true>(sums, left_fine, from(0));
        warp_group::multiply_add<Width / 8, Way, true>(sums, left_coarse, from(Columns));
      } else {
        const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
        for (int n = 0; n < Width; n += 16) {
          std::uint32_t parts[2][4];
#pragma unroll
          for (int part = 0; part < 2; ++part) {
            if constexpr (kIsPlain) {
              load_matrices_transposed(parts[part], right.at(k + lane % 16, part * Columns + n + lane / 16 * 8));
            } else {
              load_matrices(parts[part], right.at(n + lane / 16 * 8 + lane % 8, part * Columns + k + lane / 8 % 2 * 8));
            }
          }
          add_fragments(n, left_coarse, parts[0]);
          add_fragments(n, left_fine, parts[0]);
          add_fragments(n, left_coarse, parts[1]);
        }
      }
    }
    warp_group::commit();
  }

  __device__ __forceinline__ void add_fragments(int n, const std::uint32_t (&left)[4],
                                                const std::uint32_t (&right)[4]) {
    multiply_add_bf16(sums[n / 8], left, right[0], right[1]);
    multiply_add_bf16(sums[n / 8 + 1], left, right[2], right[3]);
  }
};

}  // namespace headway::cuda::deltanet
