#pragma once

#include "cuda/math.cuh"

namespace headway::cuda {

struct Route {
  int expert;
  float weight;
};

/// One warp ranks a row's router logits. Lane r, for r below `used`, gets the expert of rank r and its softmax weight.
__device__ __forceinline__ Route route(const float* logits, int count, int used) {
  constexpr int kPerLane = ops::kMaxExperts / kWarp;
  const int lane = threadIdx.x % kWarp;
  unsigned keys[kPerLane];  // 0, below every real key, marks an expert that is absent or taken
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    keys[i] = i * kWarp + lane < count ? sort_key(__ldcg(logits + i * kWarp + lane)) : 0;
  }

  int chosen = 0;
  unsigned chosen_key = 0;
  for (int rank = 0; rank < used; ++rank) {
    unsigned best[kPerLane];
    unsigned place[kPerLane];
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) best[i] = keys[i], place[i] = i;
#pragma unroll
    for (int span = 1; span < kPerLane; span *= 2) {
#pragma unroll
      for (int i = 0; i < kPerLane; i += 2 * span) {
        if (best[i + span] > best[i]) best[i] = best[i + span], place[i] = place[i + span];
      }
    }
    const unsigned key = __reduce_max_sync(kWholeWarp, best[0]);
    const int expert = __reduce_min_sync(kWholeWarp, best[0] == key ? place[0] * kWarp + lane : ~0U);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (i * kWarp + lane == expert) keys[i] = 0;
    }
    if (lane == rank) chosen = expert, chosen_key = key;
  }

  const float top = from_sort_key(__shfl_sync(kWholeWarp, chosen_key, 0));
  const float mass = lane < used ? __expf(from_sort_key(chosen_key) - top) : 0.0F;
  return {chosen, __fdividef(mass, warp_sum(mass))};
}

}  // namespace headway::cuda
