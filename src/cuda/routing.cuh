#pragma once

#include "cuda/math.cuh"

namespace headway::cuda {

/// Whether the op uses none of its options, and so can have kernels that do not look at them.
inline bool is_plain(const ops::Experts& op) {
  return op.activation == ops::Activation::silu && op.scales == nullptr && !op.replaces;
}

struct Choice {
  int expert;
  float logit;
};

struct Route {
  int expert;
  float weight;
};

/// A warp's shared memory. An entry is a logit's sort key, then the complement of its expert, so that the larger entry
/// is the better one.
struct alignas(16) RouteMemory {
  float bests[kWarp];
  float values[kWarp][ops::kMaxExperts / kWarp + 4];  // with a gap, to spread them over the banks
  std::uint64_t candidates[ops::kMaxExperts];
  std::uint64_t winners[ops::kMaxExpertsUsed + 1];
};

/// The row whose logits choose the experts of `row` in decode. An idle row takes experts that are needed anyway.
__device__ __forceinline__ int routed_row(const ops::Batch& batch, int row) {
  return batch.rows > batch.parts && batch.is_idle(row) ? row - row % batch.part_rows() : row;
}

/// Past the L1 cache. The compiler would branch around each load, or work out an address for each.
__device__ __forceinline__ void load_if(bool exists, const float* from, float& value) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.cg.f32 %0, [%1]; }"
               : "+f"(value)
               : "l"(from), "r"(exists ? 1U : 0U)
               : "memory");
}

/// A warp ranks one row's router logits. Lane r, for r below `used`, gets the expert of rank r.
///
/// The lanes' best logits bound the winners from below, which leaves a few more candidates than winners. Their ranks
/// are found by counting.
__device__ __forceinline__ Choice choose(const float* logits, int count, int used, RouteMemory& memory) {
  constexpr int kOwn = ops::kMaxExperts / kWarp;
  constexpr int kBatch = 16;  // candidates whose loads overlap
  int lane;  // not from threadIdx, whose remainder the compiler would keep in local memory for all of a decode product
  asm volatile("mov.u32 %0, %laneid;" : "=r"(lane));

  float values[kOwn];  // where there is no expert, the least value and a higher number than any
  float best = -INFINITY;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) values[i] = -INFINITY;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) load_if(i * kWarp < count - lane, logits + lane + i * kWarp, values[i]);
#pragma unroll
  for (int i = 0; i < kOwn; ++i) best = fmaxf(best, values[i]);
  memory.bests[lane] = best;
  __syncwarp();
  float better_lanes[4] = {};
#pragma unroll
  for (int other = 0; other < kWarp; ++other) better_lanes[other % 4] += memory.bests[other] > best ? 1.0F : 0.0F;
  const bool leads =
      (better_lanes[0] + better_lanes[1]) + (better_lanes[2] + better_lanes[3]) < static_cast<float>(used);
  const float floor = from_sort_key(__reduce_min_sync(kWholeWarp, leads ? sort_key(best) : ~0U));

  unsigned own = 0;  // candidates, as bits
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    own |= values[i] < floor ? 0 : 1U << i;
    memory.values[lane][i] = values[i];
  }
  int total = 0;
#pragma unroll 1
  for (unsigned lanes; (lanes = __ballot_sync(kWholeWarp, own != 0)) != 0; total += __popc(lanes)) {
    if (own == 0) continue;
    const int i = 31 - __clz(own);
    own -= 1U << i;
    memory.candidates[total + __popc(lanes & ((1U << lane) - 1))] =
        std::uint64_t{sort_key(memory.values[lane][i])} << 32 | ~unsigned(i * kWarp + lane);
  }
  if (lane < kBatch && total + lane < ops::kMaxExperts) memory.candidates[total + lane] = 0;
  __syncwarp();

#pragma unroll 1
  for (int index = lane; index < total; index += kWarp) {
    const std::uint64_t entry = memory.candidates[index];
    int rank = 0;
#pragma unroll 1
    for (int batch = 0; batch < total; batch += kBatch) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) rank += memory.candidates[batch + i] > entry ? 1 : 0;
    }
    if (rank < used) memory.winners[rank] = entry;
  }
  __syncwarp();

  const std::uint64_t winner = memory.winners[lane < used ? lane : 0];
  return {static_cast<int>(~static_cast<unsigned>(winner)), from_sort_key(winner >> 32)};
}

/// Gives each lane's choice its softmax weight.
__device__ __forceinline__ Route weigh(Choice choice, int used) {
  const float best = __shfl_sync(kWholeWarp, choice.logit, 0);
  const float mass = threadIdx.x % kWarp < used ? __expf(choice.logit - best) : 0.0F;
  return {choice.expert, __fdividef(mass, warp_sum(mass))};
}

}  // namespace headway::cuda
