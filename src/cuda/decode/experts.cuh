// The stages of Experts.
#pragma once

#include "cuda/decode/epilogue.cuh"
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

/// A warp ranks each of the block's rows. The first gets its own row's experts, and sees all rows' in RoutingMemory.
__device__ __forceinline__ Route route_rows(const Product& product) {
  const Routing& routing = product.job.routing;
  RoutingMemory& memory = RoutingMemory::of_block();
  Route own{};
  if (const int row = product.warp; row < product.rows()) {
    const float* logits = routing.logits + routed_row(routing.batch, product.first_row() + row) * routing.count;
    own = route(logits, routing.count, routing.used, memory.rows[row]);
    if (const int rank = thread_number() % kWarp; rank < routing.used) {
      memory.experts[row * RoutingMemory::kRanks + rank] = static_cast<std::int16_t>(own.expert);
      reinterpret_cast<std::uint8_t*>(memory.ranks + own.expert)[row] = rank + 1;
    }
    Slot::release();
  }
  __syncthreads();
  return own;
}

/// In strides from the first expert's matrices.
__device__ __forceinline__ int place_of(const ops::Experts& op, int expert) {
  return op.places != nullptr ? __ldcg(op.places + expert) : expert;
}

/// Which weights to read is known only after the wait, so the input comes first.
__device__ __forceinline__ void load_early(const GateUpStage& stage, const Product& product) {
  const ops::Experts& op = stage.op;
  ExpertNotes& notes = decode::notes().experts;
  const Share shared =
      share_of(op.shared_down.data != nullptr ? op.shared_down.cols : 0, block_number(), block_count());
  if (thread_number() == 0) notes.shared = shared;
  static_assert(kThreads >= ops::kMaxExperts);
  if (thread_number() < ops::kMaxExperts) RoutingMemory::of_block().ranks[thread_number()] = 0;
  Slot::release();
  product.input.load<true>(from_row(op.input, product.first_row()), op.input.width);
}

__device__ __forceinline__ void await_logits(const GateUpStage& stage, const Product& product) {
  const ops::Experts& op = stage.op;
  ExpertNotes& notes = decode::notes().experts;
  __syncthreads();
  const Share shared = notes.shared;
  wait_for_previous();

  // Asked for now, so that they do not queue behind the weights.
  const int number = kThreads - 1 - thread_number();
  const Output output(number, shared.count, product.rows());
  if (!output.exists) return;
  const ops::Input input = from_row(op.shared_input, product.first_row() + output.row);
  const int column = shared.first + output.index;
  copy_few_async<sizeof(float)>(notes.shared_values + number, input.values + column, true);
  if (input.gate != nullptr) copy_few_async<sizeof(float)>(notes.shared_gates + number, input.gate + column, true);
}

/// One warp lines up the hidden values of the distinct experts, each as long as it takes to make, and notes those that
/// fall in this block's share of the line. Returns how many stretches they are.
__device__ __forceinline__ int note_stretches(const ops::Experts& op, int rows) {
  constexpr int kUnpackingCost = 5;  // beside 1 for each row
  constexpr int kOwn = kMaxRoutedRows * RoutingMemory::kRanks / kWarp;
  const RoutingMemory& memory = RoutingMemory::of_block();
  ExpertNotes& notes = decode::notes().experts;
  const int lane = thread_number() % kWarp;
  const int row = lane * kOwn / RoutingMemory::kRanks;
  const int inner = op.gate.first.rows;

  Stretch own[kOwn];
  int costs[kOwn];
  int cost = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const bool exists = row < rows && (lane * kOwn + i) % RoutingMemory::kRanks < op.used;
    own[i].expert = exists ? memory.experts[lane * kOwn + i] : 0;
    own[i].ranks = memory.ranks[own[i].expert];
    const unsigned choosers = rows_in(own[i].ranks);
    costs[i] = exists && (choosers & ((1U << row) - 1)) == 0 ? kUnpackingCost + __popc(choosers) : 0;
    cost += costs[i];
  }
  const int total = __reduce_add_sync(kWholeWarp, cost) * inner;
  int start = static_cast<int>(sum_earlier_lanes(cost)) * inner;

  const Share line = share_of(total, block_number(), block_count());
  int stretches = 0;
  int values = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const auto values_before = [&](int place) {
      return costs[i] > 0 ? quotient(min(max(place - start, 0), costs[i] * inner), costs[i]) : 0;
    };
    const int first = values_before(line.first);
    own[i].share = {first, values_before(line.first + line.count) - first};
    const unsigned lanes = __ballot_sync(kWholeWarp, own[i].share.count > 0);
    if (own[i].share.count > 0) notes.stretches[stretches + __popc(lanes & ((1U << lane) - 1))] = own[i];
    stretches += __popc(lanes);
    values += own[i].share.count;
    start += costs[i] * inner;
  }
  values = __reduce_add_sync(kWholeWarp, values);
  if (lane == 0) notes.hidden_values = values;
  __syncwarp();
  return stretches;
}

/// Each stretch has a run of `gate` and one of `up`.
__device__ __forceinline__ Run describe(const GateUpStage& stage, const Product& product, int number, Route /*route*/) {
  const ops::Experts& op = stage.op;
  ExpertNotes& notes = decode::notes().experts;
  if (number / 2 >= note_stretches(op, product.rows())) return {};
  Stretch& stretch = notes.stretches[number / 2];
  const int place = place_of(op, stretch.expert);
  const int host_rows = op.host_sums != nullptr ? __ldcg(op.host_rows + stretch.expert) : 0;
  if (number % 2 == 0) {
    notes.factors[number / 2] = op.scales != nullptr ? op.scales[stretch.expert] : 1;
    stretch.host_rows = static_cast<std::int16_t>(host_rows);
  }

  // The slot does not hold the host's rows yet.
  const int first = max(stretch.share.first, host_rows);
  return {.matrix = number % 2,
          .share = {first, max(stretch.share.first + stretch.share.count - first, 0)},
          .offset = place * (number % 2 == 0 ? op.gate.stride : op.up.stride),
          .skipped_rows = ~rows_in(stretch.ranks) % (1U << kMaxRoutedRows)};
}

__device__ __forceinline__ void get_ready(const GateUpStage& stage, Product& product) {
  if (!stage.op.replaces) return;
  const ops::Residual& residual = stage.op.residual;
  const int channels = residual.streams * residual.width;
  float* const values = residual.values + product.first_row() * channels;
#pragma unroll 1
  for (int i = block_number() * kThreads + thread_number(); i < product.rows() * channels;
       i += block_count() * kThreads)
    values[i] = 0;
}

__device__ __forceinline__ void finish(const GateUpStage& stage, const Product& product) {
  const ops::Experts& op = stage.op;
  const ExpertNotes& notes = decode::notes().experts;
  const int inner = op.gate.first.rows;
  const auto hidden = [&](int row) { return stage.hidden + (product.first_row() + row) * stage.hidden_width; };

  if (const int number = kThreads - 1 - thread_number(); number < notes.shared.count * product.rows()) {
    const Output output(number, notes.shared.count, product.rows());
    const ops::Input& input = op.shared_input;
    const float factor = input.gate != nullptr ? activate(input.activation, notes.shared_gates[number]) : 1;
    hidden(output.row)[notes.shared.first + output.index] = notes.shared_values[number] * factor;
  }
#pragma unroll 1
  for (int number = thread_number(); number < notes.hidden_values * product.rows(); number += kThreads) {
    auto [row, index, exists] = Output(number, notes.hidden_values, product.rows());
    int which = 0;
#pragma unroll 1
    for (; index >= notes.stretches[which].share.count; ++which) index -= notes.stretches[which].share.count;
    const Stretch stretch = notes.stretches[which];
    const int rank = rank_in(stretch.ranks, row);
    if (rank < 0) continue;
    index += stretch.share.first;

    float sums[2];
    if (index < stretch.host_rows) {
      const float* host_sums = op.host_sums + ((product.first_row() + row) * op.used + rank) * 2 * inner + index;
      for (int matrix = 0; matrix < 2; ++matrix) sums[matrix] = __ldcg(host_sums + matrix * inner);
    } else {
      const int own = index - Product::share(2 * which).first;
      for (int matrix = 0; matrix < 2; ++matrix) sums[matrix] = product.sum(2 * which + matrix, own, row);
    }
    const float scale = InputTile::scale(row);
    hidden(row)[stage.routed_start + rank * inner + index] =
        notes.factors[which] * activate_any(op.activation, scale * sums[0]) * (scale * sums[1]);
  }
}

/// Each rank has a run, and then the shared expert. The logits, the places and the weights are older than the previous
/// kernel, so they need no wait.
__device__ __forceinline__ Run describe(const DownStage& stage, const Product& /*product*/, int rank, Route route) {
  const ops::Experts& op = stage.op;
  const Share own = share_of(op.residual.width, block_number(), block_count());
  if (rank < op.used) {
    notes().experts.factors[rank] = route.weight;
    return {0, own, (stage.routed_start + rank * op.down.first.cols) / quant::kGroup,
            place_of(op, route.expert) * op.down.stride};
  }
  if (rank > op.used || op.shared_down.data == nullptr) return {};
  notes().experts.factors[rank] = sigmoid(__ldcg(op.shared_logit + tile_number()));
  return {1, own};
}

__device__ __forceinline__ void get_ready(const DownStage& stage, Product& product) {
  ask_for_stream_weights(stage.op.residual, product);
  __syncthreads();
}

__device__ __forceinline__ void finish(const DownStage& stage, const Product& product) {
  const int terms = stage.op.used + (stage.op.shared_down.data != nullptr ? 1 : 0);
  add_to_residual(stage.op.residual, product, [&](Output output) {
    float total = 0;
#pragma unroll 1
    for (int rank = column_lane(); rank < terms; rank += kColumnLanes)
      total += notes().experts.factors[rank] * product.sum(rank, output.index, 0);
    return total;
  });
}

}  // namespace headway::cuda::decode
