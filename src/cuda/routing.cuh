#pragma once

#include "cuda/math.cuh"

namespace headway::cuda {

/// Whether the op uses none of its options, and so can have kernels that do not look at them.
inline bool is_plain(const ops::Experts& op) {
  return op.activation == ops::Activation::silu && op.scales == nullptr && !op.replaces;
}

struct Route {
  int expert;
  float weight;
};

/// A warp's shared memory. An entry is a logit's sort key, then the complement of its expert, so that the larger entry
/// is the better one.
struct alignas(16) RouteMemory {
  float bests[kWarp];
  std::uint64_t candidates[ops::kMaxExperts];
  std::uint64_t winners[ops::kMaxExpertsUsed + 1];
};

/// The row whose logits choose the experts of `row` in decode. An idle row takes experts that are needed anyway.
__device__ __forceinline__ int routed_row(const ops::Batch& batch, int row) {
  return batch.rows > batch.parts && batch.is_idle(row) ? row - row % batch.part_rows() : row;
}

/// A warp ranks one row's router logits. Lane r, for r below `used`, gets the expert of rank r and its softmax weight.
///
/// The lanes' best logits bound the winners from below, which leaves a few more candidates than winners. Their ranks
/// are found by counting.
__device__ __forceinline__ Route route(const float* logits, int count, int used, RouteMemory& memory) {
  constexpr int kOwn = ops::kMaxExperts / kWarp;
  constexpr int kBatch = 16;  // candidates whose loads overlap
  const int lane = threadIdx.x % kWarp;

  float values[kOwn];  // NaN, which compares with nothing, where there is no expert
  float best = -INFINITY;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) values[i] = __ldcg(logits + min(i * kWarp + lane, count - 1));
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    values[i] = i * kWarp + lane < count ? fmaxf(values[i], -INFINITY) : NAN;
    best = fmaxf(best, values[i]);
  }
  memory.bests[lane] = best;
  __syncwarp();
  float better_lanes[4] = {};
#pragma unroll
  for (int other = 0; other < kWarp; ++other) better_lanes[other % 4] += memory.bests[other] > best ? 1.0F : 0.0F;
  const bool leads =
      (better_lanes[0] + better_lanes[1]) + (better_lanes[2] + better_lanes[3]) < static_cast<float>(used);
  const float floor = from_sort_key(__reduce_min_sync(kWholeWarp, leads ? sort_key(best) : ~0U));

  unsigned own_count = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own_count += values[i] >= floor ? 1 : 0;
  const int total = __reduce_add_sync(kWholeWarp, own_count);
  std::uint64_t* next = memory.candidates + sum_earlier_lanes(own_count);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (values[i] >= floor) *next++ = std::uint64_t{__float_as_uint(values[i])} << 32 | ~unsigned(i * kWarp + lane);
  }
  __syncwarp();
#pragma unroll 1
  for (int index = lane; index < total; index += kWarp) {
    std::uint64_t& entry = memory.candidates[index];
    entry = std::uint64_t{sort_key(__uint_as_float(entry >> 32))} << 32 | static_cast<unsigned>(entry);
  }
  if (lane < kBatch && total + lane < ops::kMaxExperts) memory.candidates[total + lane] = 0;
  __syncwarp();

#pragma unroll 1
  for (int index = lane; index < total; index += kWarp) {
    const std::uint64_t own = memory.candidates[index];
    int rank = 0;
#pragma unroll 1
    for (int batch = 0; batch < total; batch += kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) rank += memory.candidates[batch + i] > own ? 1 : 0;
    }
    if (rank < used) memory.winners[rank] = own;
  }
  __syncwarp();

  const std::uint64_t winner = memory.winners[lane < used ? lane : 0];
  const float mass = lane < used ? __expf(from_sort_key(winner >> 32) - from_sort_key(memory.winners[0] >> 32)) : 0.0F;
  return {static_cast<int>(~static_cast<unsigned>(winner)), __fdividef(mass, warp_sum(mass))};
}

}  // namespace headway::cuda
