#pragma once

// The arithmetic of a tile. The weights are the left operand, so that an expert with few rows wastes little.

#include "cuda/prefill/product.cuh"
#include "cuda/prefill/weight_stream.cuh"
#include "cuda/warp_group.cuh"

namespace headway::cuda::prefill {

inline constexpr int kRowChunks = kStepColumns * sizeof(__half) / kChunk;

template <int Rows>
using StepInputs = warp_group::Tile<Rows, kStepColumns>;

// The compiler would branch around these stores and what makes their values, so that each had to wait for the last.
__device__ __forceinline__ void store_if(bool wanted, float* to, float4 quad) {
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v4.f32 [%1], {%2, %3, %4, %5}; }" ::"r"(int{wanted}),
               "l"(to), "f"(quad.x), "f"(quad.y), "f"(quad.z), "f"(quad.w));
}
__device__ __forceinline__ void store_if(bool wanted, __half* to, uint2 quad) {
  asm volatile("{ .reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.v2.u32 [%1], {%2, %3}; }" ::"r"(int{wanted}),
               "l"(to), "r"(quad.x), "r"(quad.y));
}

/// A warp's sums. Lane (g, t) has outputs 4g to 4g + 3, for rows 2t and 2t + 1 of every eight.
template <int Rows>
class TileSums {
 public:
  /// Calls `meanwhile` as soon as it can, and so behind the products of a warp group.
  template <class Function>
  __device__ __forceinline__ void add(const StepWeights& weights, const StepInputs<Rows>& inputs, int rows,
                                      Function meanwhile) {
    if constexpr (warp_group::kExists) {
      for (auto& half : sums_) warp_group::pin<Rows / 8>(half);
      start_together(weights, inputs, rows);
      meanwhile();
      warp_group::wait<0>();
      for (auto& half : sums_) warp_group::pin<Rows / 8>(half);
    } else {
      meanwhile();
#pragma unroll
      for (int first = 0; first < Rows / 8; first += kEights) {
        if (first * 8 >= rows) break;
        add_alone(weights, inputs, first);
      }
    }
  }

  /// `at` is the place of this lane's first output in the tile's first row, and `outputs` how many are left from it on.
  __device__ __forceinline__ void store(const Target& target, size_t at, int outputs, int rows,
                                        const float* scales) const {
    if (outputs <= 0) return;
    const unsigned pitch = target.pitch;
    at += first_row() * pitch;
    scales += first_row();
    if (target.floats == nullptr) {
      __half* out = target.halves + at;
      each_row(rows, [&](unsigned row, float4 quad, bool exists) {
        store_if(exists, out + row * pitch, uint2{pack_halves(quad.x, quad.y), pack_halves(quad.z, quad.w)});
      });
    } else if (float* out = target.floats + at; pitch % kQuad == 0) {
      each_row(rows, [&](unsigned row, float4 quad, bool exists) {
        store_if(exists, out + row * pitch, times(quad, scales[row]));
      });
    } else {
      each_row(rows, [&](unsigned row, float4 quad, bool exists) {
        each_of_first(exists ? outputs : 0, times(quad, scales[row]),
                      [&](int i, float value) { out[row * pitch + i] = value; });
      });
    }
  }

 private:
  /// The rows that a lone warp multiplies or skips together. More of them keep the tensor cores busier, but waste more.
  static constexpr int kEights = Rows >= 128 ? 4 : 2;

  /// Calls `function` with each half of the warp's outputs, and their left operand for two pairs of each group.
  template <class Function>
  __device__ __forceinline__ static void with_operands(const StepWeights& weights, int pair, Function function) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto& upper = weights[2 * i];
      const auto& lower = weights[2 * i + 1];
      const std::uint32_t left[4] = {upper[pair], lower[pair], upper[pair + 1], lower[pair + 1]};
      function(i, left);
    }
  }

  /// Takes the fewest multiples of kShortestTile rows that will do.
  template <int Taken = kShortestTile>
  __device__ __forceinline__ void start_together(const StepWeights& weights, const StepInputs<Rows>& inputs, int rows) {
    if constexpr (Taken < Rows) {
      if (rows > Taken) return start_together<Taken + kShortestTile>(weights, inputs, rows);
    }
    warp_group::begin();
#pragma unroll
    for (int pair = 0; pair < kRowChunks; pair += 2) {
      with_operands(weights, pair, [&](int half, const auto& left) {
        warp_group::multiply_add<Taken / 8>(sums_[half], left, inputs.from(0, 8 * pair));
      });
    }
    warp_group::commit();
  }

  __device__ __forceinline__ void add_alone(const StepWeights& weights, const StepInputs<Rows>& inputs, int first) {
    const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
    for (int pairs = 0; pairs < kRowChunks; pairs += 4) {
      std::uint32_t right[kEights][4];
#pragma unroll
      for (int i = 0; i < kEights; ++i)
        load_matrices(right[i], inputs.at(lane % 8, (pairs + lane / 8) * 8) + inputs.place((first + i) * 8, 0));
#pragma unroll
      for (int pair = 0; pair < 4; pair += 2) {
#pragma unroll
        for (int i = 0; i < kEights; ++i) {
          with_operands(weights, pairs + pair, [&](int half, const auto& left) {
            multiply_add(sums_[half][first + i], left, right[i][pair], right[i][pair + 1]);
          });
        }
      }
    }
  }

  /// Calls `function(row, its four outputs, whether it is below rows)` for this lane's rows, counted from its first.
  template <class Function>
  __device__ __forceinline__ void each_row(int rows, Function function) const {
#pragma unroll
    for (int i = 0; i < Rows / 4; ++i) {
      const int row = i / 2 * 8 + i % 2;
      if (row % kShortestTile == 0 && row >= rows) break;
      const auto& low = sums_[0][i / 2];
      const auto& high = sums_[1][i / 2];
      function(row, float4{low[i % 2], low[i % 2 + 2], high[i % 2], high[i % 2 + 2]}, row < rows - first_row());
    }
  }

  [[nodiscard]] __device__ __forceinline__ static int first_row() { return threadIdx.x % 4 * 2; }

  float sums_[2][Rows / 8][4] = {};
};

}  // namespace headway::cuda::prefill
