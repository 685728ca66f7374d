// Chooses the kernels for an Attention op. Grids never depend on the position: blocks with nothing to do leave at once.

#include <algorithm>
#include <climits>
#include <numbers>

#include "base/error.h"
#include "cuda/attention/by_chunk.cuh"
#include "cuda/attention/by_row.cuh"
#include "cuda/attention/combine.cuh"
#include "cuda/attention/prepare.cuh"

namespace headway::cuda {
namespace attention {
namespace {

/// A prefill split must be long enough to pay for combining it.
constexpr int kShortestChunkSplit = 1024;

template <int Size>
int chunk_blocks(const Work& work) {
  return ceil_div(work.rows * work.group, kChunkQueries<Size>);
}

void take_partials(Launcher& launcher, Work& work, size_t count) {
  work.partial_sums = launcher.scratch<float>(count * work.op.head_size);
  work.partial_weights = launcher.scratch<Weight>(count);
}

bool is_f16(const Work& work) {
  return work.op.key_cache.format == quant::Format::f16 && work.op.value_cache.format == quant::Format::f16;
}

template <int Size>
void queue_prepare(const Launcher& launcher, const Work& work) {
  const size_t shared_bytes = is_f16(work) ? 0 : (work.group + 1) * Size * sizeof(float);
  queue(launcher, is_f16(work) ? prepare<Size, false> : prepare<Size, true>,
        {dim3(work.rows, work.op.kv_heads), dim3(prepare_threads(work.group)), shared_bytes}, work);
}

template <int Size>
void queue_by_row(const Launcher& launcher, const Work& work) {
  queue(launcher, is_f16(work) ? attend_by_row<Size, false> : attend_by_row<Size, true>,
        {dim3(work.rows, work.op.kv_heads, work.max_splits), kRowThreads, sizeof(RowTiles<Size>)}, work);
}

template <int Size>
void queue_by_chunk(const Launcher& launcher, const Work& work) {
  queue(launcher, is_f16(work) ? attend_by_chunk<Size, false> : attend_by_chunk<Size, true>,
        {dim3(work.op.kv_heads, chunk_blocks<Size>(work), work.max_splits), kChunkThreads,
         chunk_shared_bytes<Size>(launcher.card)},
        work);
}

/// With `rounded`, the output is also handed over there.
void queue_combine(const Launcher& launcher, const Work& work, RoundedGroup* rounded = nullptr) {
  if (work.max_splits == 1) return;
  const dim3 blocks(work.op.head_size / kCombineColumns,
                    std::min(work.rows * work.op.heads, launcher.card.multiprocessors));
  queue(launcher, work.max_splits <= kFewSplits ? combine<kFewSplits> : combine<kMaxSplits>, {blocks, kCombineThreads},
        work, rounded, !work.op.value_cache.is_quantised() && launcher.is_before_product());
  launcher.set_wake({.rounded = rounded});
}

/// Whether the next op takes the output as `combine` leaves it.
bool can_hand_over(const Launcher& launcher, const Work& work) {
  const ops::Input* input = launcher.rounded_input(work.rows, work.op.out, work.op.heads * work.op.head_size);
  return input != nullptr && input->norm.weight == nullptr && input->gate == nullptr &&
         !work.op.value_cache.is_quantised();
}

/// A bound on Visible::end.
int most_keys(const ops::Attention& op) {
  if (op.blocks != nullptr) return std::min(op.context, (op.keep + 1) * ops::kIndexerBlock - 1);
  return op.window > 0 ? std::min(op.context, op.window + ops::kIndexerBlock - 1) : op.context;
}

/// Splits do not depend on the number of rows or parts, so neither do a row's bits.
template <int Size>
void decode(Launcher& launcher, Work work) {
  const ops::Attention& op = work.op;
  work.max_splits = std::min(
      {kMaxSplits, ceil_div(most_keys(op), kSplitUnit), ceil_div(2 * launcher.card.multiprocessors, op.kv_heads)});
  take_partials(launcher, work, static_cast<size_t>(work.rows) * op.heads * work.max_splits);
  queue_prepare<Size>(launcher, work);
  queue_by_row<Size>(launcher, work);
  auto* const rounded =
      launcher.scratch<RoundedGroup>(static_cast<size_t>(work.rows) * op.heads * Size / quant::kGroup);
  queue_combine(launcher, work, can_hand_over(launcher, work) ? rounded : nullptr);
}

/// A short chunk is split until it fills the card. A window is too short for that to pay.
template <int Size>
void prefill_dense(Launcher& launcher, Work work) {
  const int multiprocessors = launcher.card.multiprocessors;
  if (work.op.window == 0) {
    work.max_splits = std::clamp(multiprocessors / (chunk_blocks<Size>(work) * work.op.kv_heads), 1,
                                 std::min(kMaxSplits, ceil_div(work.op.context, kShortestChunkSplit)));
    take_partials(launcher, work, static_cast<size_t>(multiprocessors) * kChunkQueries<Size>);
  }
  queue_prepare<Size>(launcher, work);
  queue_by_chunk<Size>(launcher, work);
  queue_combine(launcher, work);
}

/// Masks pay only for a chunk that comes near to filling the card.
template <int Size>
void prefill_sparse(Launcher& launcher, Work work) {
  const bool masked = 2 * chunk_blocks<Size>(work) * work.op.kv_heads >= launcher.card.multiprocessors;
  if (masked) work.masks = launcher.scratch<std::uint32_t>(static_cast<size_t>(work.rows) * kMaskWords);
  queue_prepare<Size>(launcher, work);
  if (masked) queue_by_chunk<Size>(launcher, work);
  if (!masked || work.op.context > kMaskedReach) queue_by_row<Size>(launcher, work);
}

template <int Size>
void launch_sized(Launcher& launcher, const ops::Batch& batch, const ops::Attention& op) {
  const bool prefill = batch.phase == ops::Phase::prefill;
  const Work work{.op = op,
                  .parts = batch.step->parts,
                  .rows = batch.rows,
                  .part_rows = batch.part_rows(),
                  .group = op.heads / op.kv_heads,
                  .reach = op.window > 0 ? op.window : INT_MAX,
                  .binary_scale = op.scale * std::numbers::log2e_v<float>,
                  .gates_sums = op.gated && !op.value_cache.is_quantised(),
                  .queries = launcher.scratch<ops::Half>(static_cast<size_t>(batch.rows) * op.heads * Size),
                  .shortest_split = prefill ? kShortestChunkSplit : kSplitUnit,
                  .rows_split_alike = prefill};
  if (op.queries == nullptr) return queue_prepare<Size>(launcher, work);
  if (!prefill) {
    decode<Size>(launcher, work);
  } else if (op.blocks == nullptr) {
    prefill_dense<Size>(launcher, work);
  } else {
    prefill_sparse<Size>(launcher, work);
  }
  if (op.value_cache.is_quantised()) {
    queue(launcher, finish<Size>, {dim3(ceil_div(batch.rows * op.heads, kFinishWarps)), kFinishWarps * kWarp}, work);
  }
}

}  // namespace
}  // namespace attention

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Attention& op) {
  switch (op.head_size) {
    case 64: return attention::launch_sized<64>(launcher, batch, op);
    case 128: return attention::launch_sized<128>(launcher, batch, op);
    case 256: return attention::launch_sized<256>(launcher, batch, op);
    case 512: return attention::launch_sized<512>(launcher, batch, op);
    default: fail("attention heads must be 64, 128, 256 or 512 wide, not {}", op.head_size);
  }
}

}  // namespace headway::cuda
