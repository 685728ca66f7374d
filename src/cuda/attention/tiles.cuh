#pragma once

// A warp's attention for 16 queries on tensor cores, a tile of keys at a time. tensor_core.cuh gives the fragments.

#include <cfloat>

#include "cuda/attention/head_tiles.cuh"
#include "cuda/attention/work.cuh"
#include "cuda/math.cuh"

namespace headway::cuda::attention {

inline constexpr int kWarpQueries = 16;
static_assert(kWarpQueries >= ops::kMaxHeadsPerKvHead);

/// Products of the queries with `Keys` keys, as a fragment of sums for each eight keys.
template <int Keys>
struct Scores {
  float values[Keys / 8][4] = {};

  /// Rules out the keys for which `hidden(half, key)` holds. Half 0 is this lane's first query, and 1 its second.
  template <class Hidden>
  __device__ __forceinline__ void hide(Hidden hidden) {
    const int first = static_cast<int>(threadIdx.x % 4) * 2;
#pragma unroll
    for (int i = 0; i < Keys / 8; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (hidden(j / 2, first + 8 * i + j % 2)) values[i][j] = -INFINITY;
      }
    }
  }

  /// Makes a left operand of those for the 16 keys from `key` on.
  __device__ __forceinline__ void round(int key, std::uint32_t (&left)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      left[i] = pack_halves(values[key / 8 + i / 2][i % 2 * 2], values[key / 8 + i / 2][i % 2 * 2 + 1]);
  }

  /// Scores pass from warp to warp through shared memory, in which they are [Keys / 8][kWarp].
  __device__ __forceinline__ void store(float4 (*shared)[kWarp]) const {
#pragma unroll
    for (int i = 0; i < Keys / 8; ++i) {
      shared[i][threadIdx.x % kWarp] = {values[i][0], values[i][1], values[i][2], values[i][3]};
    }
  }

  __device__ __forceinline__ static Scores load(const float4 (*shared)[kWarp]) {
    Scores scores;
#pragma unroll
    for (int i = 0; i < Keys / 8; ++i) {
      const float4 fragment = shared[i][threadIdx.x % kWarp];
      memcpy(scores.values[i], &fragment, sizeof fragment);
    }
    return scores;
  }

  __device__ __forceinline__ void add(const Scores& other) {
#pragma unroll
    for (int i = 0; i < Keys / 8; ++i) {
#pragma unroll
      for (int j = 0; j < 4; ++j) values[i][j] += other.values[i][j];
    }
  }
};

/// One slice of the queries.
template <int Size>
class Queries {
 public:
  __device__ __forceinline__ Queries(const TileRow<Size>* staged, int slice)
      : first_column_(slice * kSliceWidth<Size>) {
    const unsigned lane = threadIdx.x % kWarp;
    const ops::Half* own = staged[lane % 16].values + first_column_ + lane / 16 * 8;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) load_matrices(fragments_[i], own + 16 * i);
  }

  template <int Keys>
  __device__ __forceinline__ Scores<Keys> score(const TileRow<Size>* keys) const {
    const unsigned lane = threadIdx.x % kWarp;
    const TileRow<Size>* rows = keys + lane % 8 + lane / 16 * 8;
    Scores<Keys> scores;
#pragma unroll
    for (int i = 0; i < kSteps; ++i) {
#pragma unroll
      for (int key = 0; key < Keys; key += 16) {
        std::uint32_t right[4];
        load_matrices(right, rows[key].values + first_column_ + lane / 8 % 2 * 8 + 16 * i);
        multiply_add(scores.values[key / 8], fragments_[i], right[0], right[1]);
        multiply_add(scores.values[key / 8 + 1], fragments_[i], right[2], right[3]);
      }
    }
    return scores;
  }

 private:
  static constexpr int kSteps = kSliceWidth<Size> / 16;

  int first_column_;
  std::uint32_t fragments_[kSteps][4];
};

/// The queries of a warp group, which stay in shared memory.
template <int Rows, int Size>
struct GroupQueries {
  const warp_group::Tile<Rows, Size>& tile;
  unsigned first;

  template <int Keys>
  __device__ __forceinline__ Scores<Keys> score(const warp_group::Tile<Keys, Size>& keys) const {
    Scores<Keys> scores;
    warp_group::pin<Keys / 8>(scores.values);
    warp_group::begin();
#pragma unroll
    for (int column = 0; column < Size; column += 16)
      warp_group::multiply_add(scores.values, tile.from(first, column), keys.from(0, column));
    warp_group::end<Keys / 8>(scores.values);
    return scores;
  }
};

/// Where the result of one of a lane's two queries goes: to one split of several, or else finished to the output.
struct Destination {
  float* values = nullptr;   // null if there is no such query
  Weight* weight = nullptr;  // of a split
  const float* gate = nullptr;

  __device__ __forceinline__ static Destination of(const Work& work, size_t slot, int split, const Splits& splits) {
    const size_t partial = slot * work.max_splits + split;
    if (splits.count > 1) return {work.partial_sums + partial * work.op.head_size, work.partial_weights + partial};
    return {.values = work.op.out + slot * work.op.head_size, .gate = work.gates_sums ? work.gate(slot) : nullptr};
  }
};

/// The running softmax of the queries, applied to `Width` columns of the values.
template <int Size, int Width>
class WeightedSum {
 public:
  __device__ __forceinline__ explicit WeightedSum(int first_column) : first_column_(first_column) {}

  template <int Keys>
  __device__ __forceinline__ void add(Scores<Keys> scores, float binary_scale, const TileRow<Size>* values) {
    weigh(scores, binary_scale);
    const unsigned lane = threadIdx.x % kWarp;
#pragma unroll
    for (int key = 0; key < Keys; key += 16) {
      std::uint32_t left[4];
      scores.round(key, left);
#pragma unroll
      for (int column = 0; column < Width; column += 16) {
        std::uint32_t right[4];
        load_matrices_transposed(right, values[key + lane % 16].values + first_column_ + lane / 16 * 8 + column);
        multiply_add(sums_[column / 8], left, right[0], right[1]);
        multiply_add(sums_[column / 8 + 1], left, right[2], right[3]);
      }
    }
  }

  /// The same by a warp group.
  template <int Keys>
  __device__ __forceinline__ void add(Scores<Keys> scores, float binary_scale,
                                      const warp_group::Tile<Keys, Size>& values) {
    constexpr int kColumns = Width < 128 ? Width : 128;
    weigh(scores, binary_scale);
    std::uint32_t left[Keys / 16][4];
#pragma unroll
    for (int key = 0; key < Keys; key += 16) scores.round(key, left[key / 16]);
    warp_group::pin<Width / 8>(sums_);
    warp_group::begin();
#pragma unroll
    for (int key = 0; key < Keys; key += 16) {
#pragma unroll
      for (int column = 0; column < Width; column += kColumns) {
        warp_group::multiply_add<kColumns / 8, warp_group::Right::plain>(sums_ + column / 8, left[key / 16],
                                                                         values.from(key, first_column_ + column));
      }
    }
    warp_group::end<Width / 8>(sums_);
  }

  /// The lane's queries are lane / 4 and the eighth after it.
  __device__ __forceinline__ void store(const Destination (&destinations)[2]) const {
    const int column = first_column_ + static_cast<int>(threadIdx.x % 4) * 2;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Destination& to = destinations[half];
      const float total = warp_sum<4>(weights_[half].total);
      if (to.values == nullptr) continue;
      if (to.weight != nullptr) {
        if (column == 0) *to.weight = {weights_[half].best, total};
        write(half, to.values + column, 1.0F, nullptr);
      } else {
        write(half, to.values + column, __fdividef(1.0F, total), to.gate != nullptr ? to.gate + column : nullptr);
      }
    }
  }

 private:
  /// Turns scores into weights, and scales down what came before a new best.
  template <int Keys>
  __device__ __forceinline__ void weigh(Scores<Keys>& scores, float scale) {
    float fades[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float best = -INFINITY;
#pragma unroll
      for (const auto& fragment : scores.values) best = fmaxf(best, fmaxf(fragment[2 * half], fragment[2 * half + 1]));
      best = fmaxf(weights_[half].best, warp_max<4>(best) * scale);
      fades[half] = power_of_two(weights_[half].best - best);
      float total = weights_[half].total * fades[half];
#pragma unroll
      for (auto& fragment : scores.values) {
        fragment[2 * half] = power_of_two(fmaf(fragment[2 * half], scale, -best));
        fragment[2 * half + 1] = power_of_two(fmaf(fragment[2 * half + 1], scale, -best));
        total += fragment[2 * half] + fragment[2 * half + 1];
      }
      weights_[half] = {best, total};
    }
    if (__all_sync(kWholeWarp, fades[0] == 1.0F && fades[1] == 1.0F)) return;
#pragma unroll
    for (auto& fragment : sums_) {
#pragma unroll
      for (int j = 0; j < 4; ++j) fragment[j] *= fades[j / 2];
    }
  }

  __device__ __forceinline__ void write(int half, float* out, float scale, const float* gate) const {
    // Gates are read in batches, since a read cannot pass a write.
    constexpr int kBatch = Width < 64 ? Width / 8 : 8;
#pragma unroll
    for (int first = 0; first < Width / 8; first += kBatch) {
      float2 factors[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) factors[i] = {scale, scale};
      if (gate != nullptr) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const float2 gates = *reinterpret_cast<const float2*>(gate + 8 * (first + i));
          factors[i] = {scale * sigmoid(gates.x), scale * sigmoid(gates.y)};
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const auto& fragment = sums_[first + i];
        *reinterpret_cast<float2*>(out + 8 * (first + i)) = {fragment[2 * half] * factors[i].x,
                                                             fragment[2 * half + 1] * factors[i].y};
      }
    }
  }

  int first_column_;
  float sums_[Width / 8][4] = {};
  // `best` starts finite, so that a tile of hidden keys weighs 0 and not NaN. Four lanes each hold part of `total`.
  Weight weights_[2] = {{-FLT_MAX, 0.0F}, {-FLT_MAX, 0.0F}};
};

}  // namespace headway::cuda::attention
