// The stages of Experts.
#pragma once

#include <cuda/atomic>

#include "cuda/decode/epilogue.cuh"
#include "cuda/decode/stretches.cuh"

namespace headway::cuda::decode {

/// Which weights to read is known only after the router, so the input comes first.
__device__ __forceinline__ void load_early(const GateUpStage& stage, const Product& product) {
  product.input().load<true>(from_row(stage.op.input, product.first_row()), stage.op.input.width);
}

/// For the epilogue. Asked for later, these would queue behind the weights.
__device__ __forceinline__ void ask_for_shared(const ops::Experts& op, const Product& product) {
  ExpertNotes& notes = decode::notes().experts;
  const int number = kThreads - 1 - thread_number();
  if (number >= kMaxSharedColumns) return;
  const Share shared =
      share_of(op.shared_down.data != nullptr ? op.shared_down.cols : 0, block_number(), block_count());
  if (number == 0) notes.shared = shared;
  const Output output(number, shared.count, product.rows());
  if (!output.exists) return;
  const ops::Input input = from_row(op.shared_input, product.first_row() + output.row);
  const int column = shared.first + output.index;
  copy_few_async<sizeof(float)>(notes.shared_values + number, input.values + column, true);
  if (input.gate != nullptr) copy_few_async<sizeof(float)>(notes.shared_gates + number, input.gate + column, true);
}

/// For the first warp, before the block asks for weights. Both stages start while a load still copies its misses, so
/// that gate and up are multiplied while down crosses the bus.
__device__ __forceinline__ void await_copiers(const std::int32_t& copiers_left) {
  const ::cuda::atomic_ref<const std::int32_t, ::cuda::thread_scope_device> left(copiers_left);
  while (left.load(::cuda::memory_order_acquire) != 0) __nanosleep(100);
  Slot::allow_copies_of_new_weights();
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
  wait_for_previous();  // if the block has run ahead of a load of experts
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

/// Each rank has a run, and then the shared expert. The logits and the places are older than the previous kernel, and
/// than any copy of misses, so they need no wait.
__device__ __forceinline__ Run describe(const DownStage& stage, const Product& /*product*/, int rank, Choice choice) {
  const ops::Experts& op = stage.op;
  const Route route = weigh(choice, op.used);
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
