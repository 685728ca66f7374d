// How a step gets its inputs: copies from shared memory, and rows of embedding tables.

#include <algorithm>
#include <cstddef>

#include "cuda/flags.cuh"
#include "cuda/table_rows.cuh"

namespace headway::cuda {
namespace {

constexpr int kThreads = 256;

/// The host's step is read a word to a thread, in one trip over the bus. Then a thread takes each part of each step.
__global__ void __launch_bounds__(kThreads) begin(ops::Begin op, ops::Step* steps, int parts, int words) {
  static_assert(sizeof(ops::Step) <= kThreads * sizeof(std::uint32_t));
  static_assert(ops::kMaxStepRows * ops::kMaxStepRows <= kThreads);
  __shared__ alignas(ops::Step) std::uint32_t copy[kThreads];
  const int thread = static_cast<int>(threadIdx.x);
  wait_for_inputs();
  const std::uint64_t now = nanoseconds();
  if (thread < words) copy[thread] = __ldcv(reinterpret_cast<const std::uint32_t*>(op.from) + thread);
  __syncthreads();

  const ops::Step& from = *reinterpret_cast<const ops::Step*>(copy);
  const int index = thread / ops::kMaxStepRows;
  const int part = thread % ops::kMaxStepRows;
  if (index > op.drafts || part >= parts) return;
  ops::Step& step = steps[index];
  step.parts[part] = op.place(from.parts[part], index);
  if (part != 0) return;
  step.serial = from.serial;
  step.poisoned = from.poisoned;
  step.usage = {.began = now};
  step.fetch_relay = step.masks_relay = ops::Relay::idle;
}

__global__ void raise_flag(ops::Flag* flag, const ops::Step* step) {
  wait_for_inputs();
  raise(*flag, ops::verdict(*step));
}

__device__ bool await_flag(const ops::Flag* flag, ops::Step* step, std::chrono::nanoseconds patience) {
  const std::uint64_t start = nanoseconds();
  const bool raised = await_together(*flag, step->serial, patience, step->fetch_relay);
  if (blockIdx.x == 0) step->usage.waited += nanoseconds() - start;
  return raised;
}

__global__ void __launch_bounds__(kThreads)
    fetch(std::uint32_t* to, const std::uint32_t* from, size_t words, const ops::Flag* flag,
          std::chrono::nanoseconds patience, ops::Step* step) {
  wait_for_inputs();
  if (flag != nullptr && __syncthreads_or(threadIdx.x == 0 && !await_flag(flag, step, patience))) {
    step->poisoned = 1;
    return;
  }
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < words; i += gridDim.x * kThreads) to[i] = __ldcv(from + i);
}

/// One thread decodes one group of 32 values.
__global__ void __launch_bounds__(kThreads)
    embed(ops::Embed op, ops::Batch batch, size_t row_bytes, bool is_transparent) {
  if (is_transparent) let_next_start();
  wait_for_inputs();
  const int groups = op.table.cols / quant::kGroup;
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const int lookup = index / groups;
  const int group = index % groups;
  if (lookup >= batch.rows * op.per_row) return;
  const std::byte* row = op.table.data + op.table_row(batch, lookup / op.per_row, lookup % op.per_row) * row_bytes;
  float values[quant::kGroup];
  decode_group(op.table.format, row, group, values);

  const size_t first = (static_cast<size_t>(lookup / op.per_row) * op.copies + blockIdx.y) * op.per_row;
  auto* out = reinterpret_cast<float4*>(op.out + (first + lookup % op.per_row) * op.table.cols + group * quant::kGroup);
#pragma unroll
  for (int i = 0; i < quant::kGroup; i += 4) out[i / 4] = {values[i], values[i + 1], values[i + 2], values[i + 3]};
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Begin& op) {
  const size_t bytes = offsetof(ops::Step, parts) + batch.parts * sizeof(ops::Part);
  queue(launcher, begin, {1, kThreads}, op, batch.step, batch.parts, static_cast<int>(bytes / sizeof(std::uint32_t)));
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Signal& op) {
  queue(launcher, raise_flag, {1, 1}, op.flag, batch.step);
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Fetch& op) {
  const size_t words = op.bytes / sizeof(std::uint32_t);
  const auto blocks = std::clamp<unsigned>(ceil_div<size_t>(words, kThreads), 1, launcher.card.multiprocessors);
  queue(launcher, fetch, {blocks, kThreads}, static_cast<std::uint32_t*>(op.to),
        static_cast<const std::uint32_t*>(op.from), words, op.flag, std::chrono::nanoseconds(op.patience), batch.step);
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Embed& op) {
  const int groups = batch.rows * op.per_row * (op.table.cols / quant::kGroup);
  queue(launcher, embed, {dim3(ceil_div(groups, kThreads), op.copies), kThreads}, op, batch, op.table.row_bytes(),
        launcher.is_before_product());
}

}  // namespace headway::cuda
