#pragma once

// The kernels that keep the cache's books. Those lie on the card, so no layer waits for the host to plan.

#include "cuda/flags.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::cache {

inline constexpr int kThreads = 256;

/// The parts in which the next layer's experts are streamed, for each expert.
inline constexpr int kStreamedPieces = 8;

/// A slot's time of last use, then its number, so that the least is the one to give up.
using Age = unsigned long long;
inline constexpr int kSlotBits = 20;
static_assert(ops::kMaxExperts * 1024 <= 1 << kSlotBits, "a model has up to 1,024 layers");

/// Of the whole slots that this thread looks after.
__device__ __forceinline__ Age oldest_own(const ops::LoadExperts& op, std::uint64_t filled) {
  Age oldest = ~Age{0};
#pragma unroll 8
  for (int slot = op.pool.first_slot + threadIdx.x; slot < op.pool.first_slot + op.pool.slots; slot += kThreads) {
    const Age age = Age{op.books.last_used[slot]} << kSlotBits | slot;
    oldest = min(oldest, op.books.tickets[slot] > filled ? ~Age{0} : age);
  }
  return oldest;
}

__device__ __forceinline__ Age block_min(Age own) {
  __shared__ Age partials[kThreads / kWarp];
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    own = min(own, __shfl_xor_sync(kWholeWarp, own, distance));
  }
  __syncthreads();
  if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = own;
  __syncthreads();
#pragma unroll
  for (const Age partial : partials) own = min(own, partial);
  return own;
}

/// Each block marks its row's experts as wanted. Returns whether this one was the last to, and so does the rest.
__device__ __forceinline__ bool mark_row(const ops::LoadExperts& op, bool lists_choices) {
  const Route chosen = route<kThreads>(op.logits + static_cast<size_t>(blockIdx.x) * op.count, op.count, op.used);
  if (threadIdx.x < op.used) {
    op.ledger->wanted[chosen.expert] = 1;
    if (lists_choices) op.ledger->misses.chosen[blockIdx.x * op.used + threadIdx.x] = chosen.expert;
  }
  if (gridDim.x > 1) __threadfence();
  __syncthreads();
  if (gridDim.x == 1) return true;
  bool is_last = false;
  if (threadIdx.x == 0) {
    is_last = atomicInc(&op.ledger->finished_rows, gridDim.x - 1) == gridDim.x - 1;  // and so it is 0 again
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

/// What a block learns of the wanted experts.
struct Census {
  std::uint64_t filled;
  int wanted;
  int absent;
  int listed;  // of the absent ones, as misses
};

__device__ __forceinline__ void begin_census(const ops::LoadExperts& op, Census& census) {
  if (threadIdx.x == 0) census = {.filled = __ldcv(&op.ledger->filled)};
}

/// Calls `visit(expert, slot)` for each wanted expert, with -1 if it has no whole slot.
template <class Visit>
__device__ __forceinline__ void take_census(const ops::LoadExperts& op, Census& census, Visit visit) {
  for (int expert = threadIdx.x; expert < op.count; expert += kThreads) {
    if (__ldcg(op.ledger->wanted + expert) == 0) continue;
    op.ledger->wanted[expert] = 0;
    const int slot = op.find(expert, census.filled);
    atomicAdd(&census.wanted, 1);
    if (slot < 0) atomicAdd(&census.absent, 1);
    visit(expert, slot);
  }
  __syncthreads();
}

/// Sends what a decode product would round to int8. A norm's factor is no part of that.
__device__ __forceinline__ void post_inputs(const ops::LoadExperts& op) {
  const ops::Input& input = op.share.input;
  const int quads = input.width / 4;
#pragma unroll 4
  for (int at = threadIdx.x; at < gridDim.x * quads; at += kThreads) {
    const float4 x = reinterpret_cast<const float4*>(input.values)[at];
    const float4 weight = input.norm.weight != nullptr ? reinterpret_cast<const float4*>(input.norm.weight)[at % quads]
                                                       : float4{1, 1, 1, 1};
    reinterpret_cast<float4*>(op.desk.inputs)[at] = {x.x * weight.x, x.y * weight.y, x.z * weight.z, x.w * weight.w};
  }
}

/// Closes the books once the misses are listed, and makes the first call to the host if it is needed.
__device__ __forceinline__ void conclude(const ops::LoadExperts& op, const Census& census, int shared,
                                         ops::Step* step) {
  ops::ExpertLedger& ledger = *op.ledger;
  ops::ExpertCall* const call = op.desk.call;
  const bool is_broken = ledger.broken != 0;
  const bool calls = !is_broken && census.listed > 0 && (op.is_staged || shared > 0);
  if (calls) {
    for (int i = threadIdx.x; i < census.listed; i += kThreads) call->misses.list[i] = ledger.misses.list[i];
    if (shared > 0) {
      if (threadIdx.x < gridDim.x * op.used)
        call->misses.chosen[threadIdx.x] = __ldcg(ledger.misses.chosen + threadIdx.x);
      post_inputs(op);
    }
    __syncthreads();  // with which the release below covers every thread's writes
  }
  if (threadIdx.x != 0) return;

  if (calls) {
    call->layer = op.layer;
    call->rows = gridDim.x;
    call->first = 0;
    call->misses.count = census.listed;
    call->misses.shared = shared;
    ledger.call_before = ledger.calls;
    ledger.calls = ops::call_after(ledger.call_before, ceil_div(census.listed, op.round_size()));
    raise(call->called, ops::call_after(ledger.call_before));
  }
  ledger.misses.count = is_broken ? 0 : census.listed;
  ledger.misses.shared = shared;
  ledger.finished_copiers = 0;
  atomicAdd(&step->usage.experts, census.wanted);
  atomicAdd(&step->usage.expert_misses, census.absent);
  if (is_broken) step->poisoned = 1;
}

/// For decode, with a block for each row.
__global__ void __launch_bounds__(kThreads) assign_slots(const __grid_constant__ ops::LoadExperts op, ops::Step* step) {
  constexpr int kMostMisses = ops::kMaxStepRows * ops::kMaxExpertsUsed;
  static_assert(kMostMisses <= kThreads);
  __shared__ Census census;
  __shared__ int absent[kMostMisses];
  __shared__ int victims[kMostMisses];
  ops::ExpertLedger& ledger = *op.ledger;
  begin_census(op, census);  // an old value of `filled` is safe, so this need not wait
  wait_for_inputs();
  const std::uint64_t now = ledger.clock + 1;
  if (!mark_row(op, /*lists_choices=*/true)) return;

  take_census(op, census, [&](int expert, int slot) {
    if (slot >= 0) {
      op.books.last_used[slot] = now;
      return;
    }
    absent[atomicAdd(&census.listed, 1)] = expert;
    if (const int unfilled = op.slot_of(expert); unfilled >= 0) op.books.release(unfilled);
  });

  const int misses = census.listed;
  int shared = 0;
  if (misses > 0) {
    shared = op.shared_of(misses, census.filled);
    Age own = oldest_own(op, census.filled);
    for (int index = 0; index < misses; ++index) {
      if (block_min(own) != own) continue;
      victims[index] = static_cast<int>(own % (1 << kSlotBits));
      op.books.last_used[victims[index]] = now;
      if (index + 1 < misses) own = oldest_own(op, census.filled);
    }
    __syncthreads();
    if (threadIdx.x < misses) {
      op.books.release(victims[threadIdx.x]);
      op.admit(absent[threadIdx.x], victims[threadIdx.x], threadIdx.x, shared);
    }
    __syncthreads();
  }
  conclude(op, census, shared, step);
  if (threadIdx.x != 0) return;
  ledger.clock = now;
  if (shared > 0) ledger.tickets += shared;
}

/// Begins a load in prefill.
__global__ void __launch_bounds__(kThreads)
    lend_slots(const ops::ExpertBooks books, int slots, ops::ExpertLedger* ledger) {
  wait_for_inputs();
  if (threadIdx.x == 0) atomicExch(&ledger->stop_streaming, 1);
  for (int slot = threadIdx.x; slot < slots; slot += kThreads) books.release(slot);
}

/// For prefill, with a block for each row. Streaming has ended.
__global__ void __launch_bounds__(kThreads)
    assign_spare_room(const __grid_constant__ ops::LoadExperts op, ops::Step* step) {
  __shared__ Census census;
  ops::ExpertLedger& ledger = *op.ledger;
  wait_for_inputs();
  if (!mark_row(op, /*lists_choices=*/false)) return;
  begin_census(op, census);
  __syncthreads();

  const int streamed = __ldcg(&ledger.streamed) / kStreamedPieces;
  take_census(op, census, [&](int expert, int slot) {
    if (slot >= 0) return;
    const int place = ledger.places[expert] = op.place_of_spare(expert, gridDim.x);
    if (expert >= streamed || op.slot_of(expert) >= 0) op.list_miss(atomicAdd(&census.listed, 1), {expert, place});
  });
  conclude(op, census, 0, step);
  if (threadIdx.x == 0) ledger.streamed = ledger.stop_streaming = 0;
}

}  // namespace headway::cuda::cache
