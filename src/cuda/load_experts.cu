// LoadExperts in two kernels: `assign_places` keeps the books, and `copy_misses` reads across the bus. The books lie on
// the card, so no layer waits for the host.

#include "cuda/routing.cuh"

namespace headway::cuda {
namespace {

constexpr int kThreads = 256;

/// A slot's time of last use, then its number, so that the least is the one to give up.
using Age = unsigned long long;
constexpr int kSlotBits = 20;

/// Of the slots that this thread looks after.
__device__ __forceinline__ Age oldest_own(const ops::ExpertPool& pool) {
  Age oldest = ~Age{0};
#pragma unroll 8
  for (int slot = threadIdx.x; slot < pool.slots; slot += kThreads) {
    oldest = min(oldest, Age{pool.last_used[slot]} << kSlotBits | slot);
  }
  return oldest;
}

__device__ __forceinline__ Age block_min(Age own) {
  __shared__ Age partials[kThreads / kWarp];
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    own = min(own, __shfl_xor_sync(kWholeWarp, own, distance));
  __syncthreads();
  if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = own;
  __syncthreads();
#pragma unroll
  for (const Age partial : partials) own = min(own, partial);
  return own;
}

/// Marks the row's experts as wanted, and returns whether every other row's are by now.
__device__ __forceinline__ bool mark_row(const ops::LoadExperts& op) {
  const Route chosen = route<kThreads>(op.logits + static_cast<size_t>(blockIdx.x) * op.count, op.count, op.used);
  if (threadIdx.x < op.used) op.ledger->wanted[chosen.expert] = 1;
  __threadfence();
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    is_last = atomicInc(&op.ledger->finished_rows, gridDim.x - 1) == gridDim.x - 1;  // and so it is 0 again
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

/// A block for each row, of which the last to finish does the rest.
__global__ void __launch_bounds__(kThreads)
    assign_places(const __grid_constant__ ops::LoadExperts op, ops::Step* step, bool admits) {
  __shared__ int misses[ops::kMaxExperts];
  __shared__ int miss_count;
  __shared__ int wanted_count;
  ops::ExpertLedger& ledger = *op.ledger;
  if (threadIdx.x == 0) miss_count = wanted_count = 0;
  wait_for_inputs();
  if (!mark_row(op)) return;

  const std::uint64_t now = ledger.clock + 1;
  for (int expert = threadIdx.x; expert < op.count; expert += kThreads) {
    const int slot = op.pool.homes[op.first_home + expert] - 1;
    if (__ldcg(ledger.wanted + expert) == 0) continue;
    ledger.wanted[expert] = 0;
    atomicAdd(&wanted_count, 1);
    if (slot >= 0) {
      ledger.places[expert] = op.place_of_slot(slot);
      if (admits) op.pool.last_used[slot] = now;
    } else {
      const int index = atomicAdd(&miss_count, 1);
      misses[index] = ledger.misses[index] = expert;
      ledger.places[expert] = op.place_of_spare(index);
    }
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    ledger.miss_count = miss_count;
    if (admits) ledger.clock = now;
    atomicAdd(&step->usage.experts, wanted_count);
    atomicAdd(&step->usage.expert_misses, miss_count);
  }
  if (!admits || miss_count == 0) return;

  Age own = oldest_own(op.pool);
  for (int index = 0; index < miss_count; ++index) {
    if (block_min(own) != own) continue;
    const int slot = static_cast<int>(own % (1 << kSlotBits));
    op.pool.last_used[slot] = now;
    op.admit(misses[index], slot);
    own = oldest_own(op.pool);
  }
}

struct Copy {
  const uint4* from[3];
  size_t strides[3];
  unsigned ends[3];  // of the matrices in a slot
  uint4* arena;
  const ops::ExpertLedger* ledger;
};

__global__ void __launch_bounds__(kThreads) copy_misses(const __grid_constant__ Copy copy) {
  constexpr int kBatch = 4;  // reads in flight
  const unsigned threads = gridDim.x * kThreads;
  wait_for_inputs();
  const int count = copy.ledger->miss_count;
  for (int index = 0; index < count; ++index) {
    const int expert = copy.ledger->misses[index];
    uint4* const slot = copy.arena + copy.ledger->places[expert] * (ops::kPlaceBytes / sizeof(uint4));
    for (unsigned first = blockIdx.x * kThreads + threadIdx.x; first < copy.ends[2]; first += kBatch * threads) {
      uint4 pieces[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const unsigned at = first + i * threads;
        const int matrix = (at >= copy.ends[0] ? 1 : 0) + (at >= copy.ends[1] ? 1 : 0);
        const unsigned start = matrix == 0 ? 0 : copy.ends[matrix - 1];
        if (at < copy.ends[2]) pieces[i] = __ldcs(copy.from[matrix] + expert * copy.strides[matrix] + (at - start));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * threads < copy.ends[2]) slot[first + i * threads] = pieces[i];
      }
    }
  }
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::LoadExperts& op) {
  static_assert(ops::kMaxExperts * 1024 <= 1 << kSlotBits, "a model has up to 1,024 layers");
  queue(launcher, assign_places, {dim3(batch.rows), kThreads}, op, batch.step, batch.phase == ops::Phase::decode);

  Copy copy{.arena = reinterpret_cast<uint4*>(op.arena), .ledger = op.ledger};
  unsigned end = 0;
  for (int matrix = 0; matrix < 3; ++matrix) {
    const auto& [first, stride] = op.sources[matrix];
    copy.from[matrix] = reinterpret_cast<const uint4*>(first.data);
    copy.strides[matrix] = stride / sizeof(uint4);
    copy.ends[matrix] = end += first.bytes() / sizeof(uint4);
  }
  queue(launcher, copy_misses, {dim3(launcher.card.multiprocessors), kThreads}, copy);
}

}  // namespace headway::cuda
