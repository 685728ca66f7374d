// How a block finds which experts' hidden values it makes, from the router's logits.
#pragma once

#include "cuda/decode/product.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::decode {

__device__ __forceinline__ int rank_in(Ranks ranks, int row) { return static_cast<int>(ranks >> 8 * row & 255) - 1; }

/// The rows that have a rank, as bits.
__device__ __forceinline__ unsigned rows_in(Ranks ranks) {
  return ((ranks + 0x7f7f7f7f) >> 7 & 0x01010101) * 0x01020408 >> 24;
}

/// What lies in the slots until the weights set off.
struct RoutingMemory {
  static constexpr int kRanks = ops::kMaxExpertsUsed + 1;
  Ranks ranks[ops::kMaxExperts];
  std::int16_t experts[kMaxRoutedRows * kRanks];
  RouteMemory rows[kMaxRoutedRows];  // only those of the tile are there

  __device__ __forceinline__ static RoutingMemory& of_block() { return *block_memory<RoutingMemory>(0); }
};
static_assert(offsetof(RoutingMemory, rows) + sizeof(RouteMemory) <= routing_bytes(1) &&
              sizeof(RoutingMemory) <= routing_bytes(kMaxRoutedRows));

/// The logits by which this warp ranks experts.
__device__ __forceinline__ const float* logits_for(const Product& product) {
  const Routing& routing = product.job.routing;
  const int row = product.first_row() + product.warp;
  return routing.logits + routed_row(routing.batch, row) * routing.count;
}

/// In strides from the first expert's matrices.
__device__ __forceinline__ int place_of(const ops::Experts& op, int expert) {
  return op.places != nullptr ? __ldcg(op.places + expert) : expert;
}

/// Synchronises the warps that rank experts, so that they need not wait for those that load the input.
__device__ __forceinline__ void meet_rankers(const Product& product) {
  asm volatile("bar.sync 1, %0;" ::"r"(product.rows() * kWarp) : "memory");
}

/// The sum over earlier lanes of a number below 32. Votes overlap, unlike the steps of a scan.
__device__ __forceinline__ int sum_earlier_small(unsigned value) {
  const unsigned earlier = (1U << thread_number() % kWarp) - 1;
  int sum = 0;
#pragma unroll
  for (int bit = 0; bit < 5; ++bit) sum += __popc(__ballot_sync(kWholeWarp, value >> bit & 1) & earlier) << bit;
  return sum;
}

/// One warp lines up the hidden values of the distinct experts, each as long as it takes to make, and notes those that
/// fall in this block's share of the line. Returns how many stretches they are. `chosen(entry)` gives the expert and
/// the ranks for a row's choice, of which each row has RoutingMemory::kRanks.
template <class Chosen>
__device__ __forceinline__ int note_stretches(const ops::Experts& op, int rows, Chosen chosen) {
  constexpr int kUnpackingCost = 5;  // beside 1 for each row
  constexpr int kOwn = kMaxRoutedRows * RoutingMemory::kRanks / kWarp;
  static_assert(kOwn * (kUnpackingCost + kMaxRoutedRows) < 32);
  ExpertNotes& notes = decode::notes().experts;
  const int lane = thread_number() % kWarp;
  const int row = lane * kOwn / RoutingMemory::kRanks;
  const int inner = op.gate.first.rows;
  const float each = reciprocal(static_cast<float>(block_count()));
  const float from = static_cast<float>(block_number()) * each;
  const float to = static_cast<float>(block_number() + 1) * each;

  Stretch own[kOwn];
  int costs[kOwn];
  int cost = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const bool exists = row < rows && (lane * kOwn + i) % RoutingMemory::kRanks < op.used;
    own[i] = chosen(exists ? lane * kOwn + i : 0);
    const unsigned choosers = rows_in(own[i].ranks);
    costs[i] = exists && (choosers & ((1U << row) - 1)) == 0 ? kUnpackingCost + __popc(choosers) : 0;
    cost += costs[i];
  }
  const auto total = static_cast<float>(__reduce_add_sync(kWholeWarp, cost));
  int start = sum_earlier_small(cost);

  int stretches = 0;
  int values = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    // Neighbouring blocks round alike where they meet.
    const float density = costs[i] > 0 ? static_cast<float>(inner) * reciprocal(static_cast<float>(costs[i])) : 0;
    const auto values_before = [&](float place) {
      return min(max(__float2int_rn(fmaf(total, place, static_cast<float>(-start)) * density), 0), inner);
    };
    const int first = values_before(from);
    own[i].share = {first, values_before(to) - first};
    const unsigned lanes = __ballot_sync(kWholeWarp, own[i].share.count > 0);
    if (own[i].share.count > 0) notes.stretches[stretches + __popc(lanes & ((1U << lane) - 1))] = own[i];
    stretches += __popc(lanes);
    values += own[i].share.count;
    start += costs[i];
  }
  values = __reduce_add_sync(kWholeWarp, values);
  if (lane == 0) notes.hidden_values = values;
  __syncwarp();
  return stretches;
}

/// The first warp notes a run of `gate` and one of `up` for each stretch, as if they were the first expert's. Each lane
/// gets what `chosen` gave as its run's expert, or -1.
template <class Chosen>
__device__ __forceinline__ int note_gate_and_up(const ops::Experts& op, const Product& product, Chosen chosen) {
  const int number = thread_number();
  Run run;
  int expert = -1;
  if (number / 2 < note_stretches(op, product.rows(), chosen)) {
    Stretch& stretch = notes().experts.stretches[number / 2];
    expert = stretch.expert;
    const int host_rows = op.host_sums != nullptr ? __ldcg(op.host_rows + expert) : 0;
    if (number % 2 == 0) stretch.host_rows = host_rows;

    // The slot does not hold the host's rows yet.
    const int first = max(stretch.share.first, host_rows);
    run = {.matrix = number % 2,
           .share = {first, max(stretch.share.first + stretch.share.count - first, 0)},
           .skipped_rows = ~rows_in(stretch.ranks) % (1U << kMaxRoutedRows)};
  }
  product.note(run);
  return expert;
}

/// Nothing runs from the router's end until the weights are asked for. But a lone row's experts are distinct, so its
/// runs can be noted before that, and then need only be moved to the expert that has each rank.
__device__ __forceinline__ bool notes_early(const ops::Experts& op, const Product& product) {
  return product.layout.tile == 1 && op.host_sums == nullptr;
}

/// Returns the rank for this thread's run if that has been noted, or -1.
__device__ __forceinline__ int await_router(const GateUpStage& stage, const Product& product) {
  int rank = -1;
  if (notes_early(stage.op, product)) {
    const auto by_rank = [](int entry) { return Stretch{.ranks = entry + 1U, .expert = entry}; };
    if (product.warp == 0) rank = note_gate_and_up(stage.op, product, by_rank);
  } else if (product.warp < product.rows()) {
#pragma unroll 1
    for (int expert = thread_number(); expert < stage.op.count; expert += product.rows() * kWarp)
      RoutingMemory::of_block().ranks[expert] = 0;
    meet_rankers(product);
  }
  if (stage.op.arrival == nullptr) wait_for_previous();  // which otherwise only copies, after the routing
  return rank;
}

/// For the warps that rank. `chosen` is the expert whose rank is this lane's number, in the row that the warp has
/// ranked.
__device__ __forceinline__ void note_routed(const GateUpStage& stage, const Product& product, int early_rank,
                                            int chosen) {
  const ops::Experts& op = stage.op;
  RoutingMemory& memory = RoutingMemory::of_block();
  int expert = -1;
  if (notes_early(op, product)) {
    expert = __shfl_sync(kWholeWarp, chosen, early_rank) | early_rank >> 31;
  } else {
    if (const int rank = thread_number() % kWarp; rank < op.used) {
      memory.experts[product.warp * RoutingMemory::kRanks + rank] = static_cast<std::int16_t>(chosen);
      reinterpret_cast<std::uint8_t*>(memory.ranks + chosen)[product.warp] = rank + 1;
    }
    meet_rankers(product);
    if (product.warp == 0) {
      expert = note_gate_and_up(op, product, [&](int entry) {
        return Stretch{.ranks = memory.ranks[memory.experts[entry]], .expert = memory.experts[entry]};
      });
    }
  }
  if (const int number = thread_number(); expert >= 0) {
    move_run(place_of(op, expert) * (number % 2 == 0 ? op.gate.stride : op.up.stride));
    if (number % 2 == 0) notes().experts.factors[number / 2] = op.scales != nullptr ? op.scales[expert] : 1;
  }
}

}  // namespace headway::cuda::decode
