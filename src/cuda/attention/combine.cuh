#pragma once

// The last kernels of Attention. One joins the splits of each query in a fixed order, and applies the gate. For
// quantised values another follows, since the gate works in the model's own axes.

#include <cfloat>

#include "cuda/attention/warp_head.cuh"
#include "cuda/attention/work.cuh"
#include "cuda/octet.cuh"

namespace headway::cuda::attention {

inline constexpr int kCombineColumns = 64;
inline constexpr int kCombineTeam = kCombineColumns / 4;  // the threads that read one split
inline constexpr int kCombineTeams = 16;
inline constexpr int kCombineThreads = kCombineTeams * kCombineTeam;

/// Up to this many splits, a block takes so few registers that the next product can start beside several.
inline constexpr int kFewSplits = 3 * kCombineTeams;

/// The weight of a query's splits taken together, in every lane.
__device__ __forceinline__ Weight join_weights(const Weight* weights, int count) {
  Weight own[kMaxSplits / kWarp];
  Weight joined = {-FLT_MAX, 0.0F};
#pragma unroll
  for (int i = 0; i < kMaxSplits / kWarp; ++i) {
    const int split = i * kWarp + static_cast<int>(threadIdx.x % kWarp);
    own[i] = split < count ? weights[split] : Weight{-FLT_MAX, 0.0F};
    joined.best = fmaxf(joined.best, own[i].best);
  }
  joined.best = warp_max(joined.best);
#pragma unroll
  for (const Weight& weight : own) joined.total += weight.total * power_of_two(weight.best - joined.best);
  joined.total = warp_sum(joined.total);
  return joined;
}

template <int MostSplits>
__device__ __forceinline__ void combine_query(const Work& work, size_t slot, int count, float* outputs) {
  __shared__ float4 team_sums[kCombineTeams][kCombineTeam];
  const int team = static_cast<int>(threadIdx.x / kCombineTeam);
  const int size = work.op.head_size;
  const unsigned first_column = blockIdx.x * kCombineColumns;
  const Weight* weights = work.partial_weights + slot * work.max_splits;
  const float* sums = work.partial_sums + slot * work.max_splits * size + first_column + threadIdx.x % kCombineTeam * 4;

  // Everything is asked for at once: the kernel's time is that of one trip to L2.
  constexpr int kRounds = MostSplits / kCombineTeams;
  float4 parts[kRounds];
  float bests[kRounds];
#pragma unroll
  for (int i = 0; i < kRounds; ++i) {
    const int split = i * kCombineTeams + team;
    parts[i] = split < count ? *reinterpret_cast<const float4*>(sums + split * size) : float4{};
    bests[i] = split < count ? weights[split].best : -FLT_MAX;
  }
  const unsigned column = first_column + threadIdx.x % kCombineColumns;
  const float gate = work.gates_sums ? work.gate(slot)[column] : INFINITY;
  const Weight joined = join_weights(weights, count);

  float4 sum = {};
#pragma unroll
  for (int i = 0; i < kRounds; ++i) {
    const float fade = power_of_two(bests[i] - joined.best);
    sum = {fmaf(parts[i].x, fade, sum.x), fmaf(parts[i].y, fade, sum.y), fmaf(parts[i].z, fade, sum.z),
           fmaf(parts[i].w, fade, sum.w)};
  }
  team_sums[team][threadIdx.x % kCombineTeam] = sum;
  __syncthreads();
  if (threadIdx.x < kCombineColumns) {
    float total = 0;
#pragma unroll
    for (const auto& team_sum : team_sums) total += reinterpret_cast<const float*>(team_sum)[threadIdx.x];
    work.op.out[slot * size + column] = outputs[threadIdx.x] = __fdividef(total, joined.total) * sigmoid(gate);
  }
  __syncthreads();
}

/// The first warp rounds a block's `outputs` for the next product.
__device__ __forceinline__ void hand_over(RoundedGroup* rounded, unsigned first, const float* outputs) {
  constexpr unsigned kOctets = kCombineColumns / 8;
  if (threadIdx.x >= kWarp) return;
  const RoundedOctet octet(Octet::of([&](int i) { return outputs[threadIdx.x % kOctets * 8 + i]; }));
  if (threadIdx.x < kOctets) RoundedGroup::store(rounded, first + threadIdx.x * 8, octet);
}

/// A block takes kCombineColumns columns of some queries. A query with one split has been finished already.
template <int MostSplits>
__global__ void __launch_bounds__(kCombineThreads)
    combine(const Work work, RoundedGroup* rounded, bool is_transparent) {
  __shared__ alignas(Octet) float outputs[kCombineColumns];
  if (is_transparent) let_next_start();
  const int slots = work.rows * work.op.heads;
  const auto splits_of = [&](int slot) { return work.splits(work.row(slot / work.op.heads)).count; };
  int slot = static_cast<int>(blockIdx.y);
  int count = splits_of(slot);
  wait_for_inputs();
  while (slot < slots) {
    if (count > 1) combine_query<MostSplits>(work, slot, count, outputs);
    if (rounded != nullptr) {
      const unsigned first = slot * work.op.head_size + blockIdx.x * kCombineColumns;
      hand_over(rounded, first, count > 1 ? outputs : work.op.out + first);
    }
    slot += static_cast<int>(gridDim.y);
    if (!work.rows_split_alike && slot < slots) count = splits_of(slot);
  }
}

inline constexpr int kFinishWarps = 4;

/// A warp for each query takes its output back from the axes of the values' cache, and applies the gate.
template <int Size>
__global__ void __launch_bounds__(kFinishWarps* kWarp) finish(const Work work) {
  const size_t slot = blockIdx.x * kFinishWarps + threadIdx.x / kWarp;
  wait_for_inputs();
  if (slot >= static_cast<size_t>(work.rows) * work.op.heads) return;
  float* out = work.op.out + slot * Size;
  WarpHead<Size> head(out);
  head.change_axes(work.op.value_cache);
  head.store_gated(work.op.gated ? work.gate(slot) : nullptr, out);
}

}  // namespace headway::cuda::attention
