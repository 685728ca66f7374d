#pragma once

// The kernels that keep the cache's books. Those lie on the card, so no layer waits for the host to plan.

#include "cuda/flags.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::cache {

inline constexpr int kThreads = 256;

/// The parts in which the next layer's experts are streamed, for each expert.
inline constexpr int kStreamedPieces = 8;

/// A slot's standing, then its number, so that the least is the one to give up.
using Key = unsigned long long;
inline constexpr int kSlotBits = 20;
inline constexpr Key kNoSlot = ~Key{0};
__device__ __forceinline__ int slot_of(Key key) { return static_cast<int>(key % (1 << kSlotBits)); }
static_assert(ops::kMaxExperts * 1024 <= 1 << kSlotBits, "a model has up to 1,024 layers");

/// The weakest few of the whole slots that a thread looks after.
class WeakestSlots {
 public:
  __device__ __forceinline__ WeakestSlots(const ops::LoadExperts& op, std::uint64_t filled) : op_(op), filled_(filled) {
    scan(0);
  }

  [[nodiscard]] __device__ __forceinline__ Key key() const { return keys_[0]; }
  [[nodiscard]] __device__ __forceinline__ int owner() const { return owners_[0]; }

  __device__ __forceinline__ void pop() {
    if (--left_ == 0) return scan(keys_[0] + 1);
    keys_[0] = keys_[1];
    owners_[0] = owners_[1];
  }

 private:
  __device__ __forceinline__ void scan(Key least) {
    keys_[0] = keys_[1] = kNoSlot;
    left_ = 2;
#pragma unroll 8
    for (int slot = op_.pool.first_slot + threadIdx.x; slot < op_.pool.first_slot + op_.pool.slots; slot += kThreads) {
      Key key = Key{__ldcg(op_.books.standings + slot)} << kSlotBits | slot;
      if (__ldcg(op_.books.tickets + slot) > filled_ || key < least) key = kNoSlot;
      keys_[1] = min(keys_[1], max(keys_[0], key));
      keys_[0] = min(keys_[0], key);
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) owners_[i] = keys_[i] != kNoSlot ? __ldcg(op_.books.owners + slot_of(keys_[i])) : 0;
  }

  const ops::LoadExperts& op_;
  std::uint64_t filled_;
  Key keys_[2];
  int owners_[2];
  int left_;
};

__device__ __forceinline__ Key block_min(Key own) {
  __shared__ Key partials[kThreads / kWarp];
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    own = min(own, __shfl_xor_sync(kWholeWarp, own, distance));
  }
  __syncthreads();
  if (threadIdx.x % kWarp == 0) partials[threadIdx.x / kWarp] = own;
  __syncthreads();
#pragma unroll
  for (const Key partial : partials) own = min(own, partial);
  return own;
}

/// A warp ranks the logits of `row`. Its first `used` lanes get an expert each.
__device__ __forceinline__ int choose(const ops::LoadExperts& op, int row, RouteMemory& memory) {
  return cuda::choose(op.logits + static_cast<size_t>(row) * op.count, op.count, op.used, memory).expert;
}

/// Whether this block is the last to get here, and so sees what the others wrote and does the rest.
__device__ __forceinline__ bool is_last_row(ops::ExpertLedger& ledger) {
  __threadfence();
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    is_last = atomicInc(&ledger.finished_rows, gridDim.x - 1) == gridDim.x - 1;  // and so it is 0 again
    __threadfence();
  }
  return __syncthreads_or(is_last) != 0;
}

/// What a block learns of the ledger and of the wanted experts.
struct Census {
  std::uint64_t filled;
  std::uint32_t calls;
  std::uint32_t broken;
  int wanted;
  int absent;
  int listed;  // of the absent ones, as misses
};

/// An old value of `filled` is safe, and only earlier loads write the rest, so this need not wait.
__device__ __forceinline__ void begin_census(const ops::ExpertLedger& ledger, Census& census) {
  if (threadIdx.x == 0) census = {__ldcv(&ledger.filled), __ldcg(&ledger.calls), __ldcg(&ledger.broken)};
  __syncthreads();
}

/// Sends what a decode product would round to int8. A norm's factor is no part of that.
__device__ __forceinline__ void post_inputs(const ops::LoadExperts& op, int rows) {
  const ops::Input& input = op.share.input;
  const int quads = input.width / 4;
#pragma unroll 4
  for (int at = threadIdx.x; at < rows * quads; at += kThreads) {
    const float4 x = __ldcg(reinterpret_cast<const float4*>(input.values) + at);
    const float4 weight = input.norm.weight != nullptr ? reinterpret_cast<const float4*>(input.norm.weight)[at % quads]
                                                       : float4{1, 1, 1, 1};
    reinterpret_cast<float4*>(op.desk.inputs)[at] = {x.x * weight.x, x.y * weight.y, x.z * weight.z, x.w * weight.w};
  }
}

/// One thread closes the books once the misses are listed, and returns how many are to be copied.
__device__ __forceinline__ int conclude(const ops::LoadExperts& op, const Census& census, int shared, ops::Step* step) {
  ops::ExpertLedger& ledger = *op.ledger;
  const int misses = ledger.misses.count = census.broken != 0 ? 0 : census.listed;
  ledger.misses.shared = shared;
  ledger.call_before = census.calls;
  const int calls = op.is_staged || shared > 0 ? ceil_div(misses, op.round_size()) : 0;
  ledger.calls = ops::call_after(census.calls, calls);
  for (int round = 0; round < calls; ++round) ledger.staged[round] = ops::Relay::idle;
  atomicAdd(&step->usage.experts, census.wanted);
  atomicAdd(&step->usage.expert_misses, census.absent);
  if (census.broken != 0) step->poisoned = 1;
  return misses;
}

/// For decode. The first block keeps the books, and reads all that does not depend on the routing before the wait. A
/// second sends the inputs to the host, if that takes a share.
__global__ void __launch_bounds__(kThreads)
    assign_slots(const __grid_constant__ ops::LoadExperts op, const ops::Batch batch, int copiers) {
  constexpr int kMostMisses = ops::kMaxStepRows * ops::kMaxExpertsUsed;
  constexpr int kOwnExperts = ops::kMaxExperts / kThreads;
  static_assert(kMostMisses <= kThreads);
  __shared__ Census census;
  constexpr int kRoutingWarps = 4;
  __shared__ RouteMemory memories[kRoutingWarps];
  __shared__ bool is_wanted[ops::kMaxExperts];
  __shared__ int absent[kMostMisses];
  __shared__ int victims[kMostMisses];
  ops::ExpertLedger& ledger = *op.ledger;
  const ops::ExpertBooks& books = op.books;
  const int first_home = op.layer * op.count;

  if (blockIdx.x > 0) {
    post_inputs(op, batch.rows);
    return wait_for_inputs();
  }
  begin_census(ledger, census);
  const std::uint64_t now = __ldcg(&ledger.clock) + 1;
  const std::uint64_t tickets = __ldcg(&ledger.tickets);
  const int first_row = threadIdx.x / kWarp;
  int routed = first_row < batch.rows ? routed_row(batch, first_row) : 0;
  int slots[kOwnExperts];
  bool is_whole[kOwnExperts];
  std::uint64_t standings[kOwnExperts];  // if they are chosen
#pragma unroll
  for (int i = 0; i < kOwnExperts; ++i) {
    const int expert = i * kThreads + threadIdx.x;
    is_wanted[expert] = false;
    slots[i] = expert < op.count ? __ldcg(books.homes + first_home + expert) - 1 : -1;
    is_whole[i] = slots[i] >= 0 && __ldcg(books.tickets + slots[i]) <= census.filled;
    standings[i] = slots[i] >= 0 ? op.standing_after_use(__ldcg(books.standings + slots[i]), now) : 0;
  }
  WeakestSlots weakest(op, census.filled);
  __syncthreads();
  wait_for_inputs();

#pragma unroll 1
  for (int row = first_row; row < batch.rows && first_row < kRoutingWarps; row += kRoutingWarps) {
    if (row != first_row) routed = routed_row(batch, row);
    const int expert = choose(op, routed, memories[first_row]);
    if (const int rank = threadIdx.x % kWarp; rank < op.used)
      is_wanted[ledger.misses.chosen[row * op.used + rank] = expert] = true;
    __syncwarp();
  }
  __syncthreads();

#pragma unroll
  for (int i = 0; i < kOwnExperts; ++i) {
    const int expert = i * kThreads + threadIdx.x;
    if (!is_wanted[expert]) continue;
    atomicAdd(&census.wanted, 1);
    if (is_whole[i]) {
      op.note_hit(expert, slots[i]);
      books.standings[slots[i]] = standings[i];
    } else {
      absent[atomicAdd(&census.listed, 1)] = expert;
      if (slots[i] >= 0) books.release(slots[i], first_home + expert + 1);
    }
  }
  __syncthreads();

  const int misses = census.listed;
  const ops::HostRows host_rows = op.host_rows_of(misses, tickets - census.filled);
  for (int index = 0; index < misses; ++index) {
    while (op.is_among(is_wanted, weakest.owner())) weakest.pop();
    if (block_min(weakest.key()) != weakest.key()) continue;
    victims[index] = slot_of(weakest.key());
    books.release(victims[index], weakest.owner());
    if (index + 1 < misses) weakest.pop();
  }
  __syncthreads();
  if (threadIdx.x < misses)
    op.admit(absent[threadIdx.x], victims[threadIdx.x], threadIdx.x, now, tickets, host_rows.of_miss(threadIdx.x));
  if (threadIdx.x != kThreads - 1) return;
  census.absent = misses;
  const int shared = host_rows.misses();
  if (conclude(op, census, shared, batch.step) > 0) ledger.arrival = {copiers, copiers};
  ledger.clock = now;
  ledger.tickets = tickets + shared;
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
  if (threadIdx.x < kWarp) {
    __shared__ RouteMemory memory;
    const int chosen = choose(op, blockIdx.x, memory);
    if (threadIdx.x < op.used) ledger.wanted[chosen] = 1;
  }
  if (!is_last_row(ledger)) return;

  begin_census(ledger, census);
  const int streamed = __ldcg(&ledger.streamed) / kStreamedPieces;
  for (int expert = threadIdx.x; expert < op.count; expert += kThreads) {
    if (__ldcg(ledger.wanted + expert) == 0) continue;
    ledger.wanted[expert] = 0;
    atomicAdd(&census.wanted, 1);
    if (op.find(expert, census.filled) >= 0) continue;
    atomicAdd(&census.absent, 1);
    const int place = ledger.places[expert] = op.place_of_spare(expert, gridDim.x);
    if (expert >= streamed || op.slot_of(expert) >= 0) op.list_miss(atomicAdd(&census.listed, 1), {expert, place});
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  conclude(op, census, 0, step);
  ledger.streamed = ledger.stop_streaming = 0;
}

}  // namespace headway::cuda::cache
