// How a step gets its inputs: copies from shared memory, and rows of embedding tables.

#include <algorithm>
#include <cstddef>

#include "cuda/codebooks.cuh"
#include "cuda/flags.cuh"
#include "cuda/lanes.cuh"

namespace headway::cuda {
namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads) begin(ops::Step* step, const ops::Step* from, int words) {
  static_assert(offsetof(ops::Step, usage) <= kThreads * sizeof(std::uint32_t));
  wait_for_inputs();
  if (threadIdx.x == 0) step->usage = {.began = nanoseconds()};
  if (threadIdx.x >= words) return;
  reinterpret_cast<std::uint32_t*>(step)[threadIdx.x] =
      __ldcv(reinterpret_cast<const std::uint32_t*>(from) + threadIdx.x);
}

__global__ void raise_flag(ops::Flag* flag, const ops::Step* step) {
  wait_for_inputs();
  raise(*flag, ops::verdict(*step));
}

__device__ bool await_flag(const ops::Flag* flag, ops::Step* step, std::chrono::nanoseconds patience) {
  const std::uint64_t start = nanoseconds();
  const bool raised = await(*flag, step->serial, patience);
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
__global__ void __launch_bounds__(kThreads) embed(ops::Embed op, ops::Batch batch, size_t row_bytes) {
  wait_for_inputs();
  const int groups = op.table.cols / quant::kGroup;
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const int lookup = index / groups;
  const int group = index % groups;
  if (lookup >= batch.rows * op.per_row) return;
  const auto* row = reinterpret_cast<const std::uint8_t*>(op.table.data) +
                    op.table_row(batch, lookup / op.per_row, lookup % op.per_row) * row_bytes;

  float values[quant::kGroup];
  quant::with_format(op.table.format, [&]<class Block>(Block) {
    if constexpr (Block::kIsFloat) {
      const auto* words = reinterpret_cast<const std::uint32_t*>(row + group * quant::kGroup * Block::kBytes);
#pragma unroll
      for (int i = 0; i < quant::kGroup; ++i) values[i] = float_in<Block>(words, i);
    } else {
      const quant::Group<Lanes> unpacked = quant::unpack<Block, Lanes>(row, group, {kCodebooks.words});
#pragma unroll
      for (int i = 0; i < quant::kGroup; ++i) {
        const auto code = static_cast<std::int8_t>(unpacked.codes.words[i / 4] >> i % 4 * 8);
        values[i] = fmaf(unpacked.scale[i / 16], code, unpacked.offset[i / 16]);
      }
    }
  });

  const size_t first = (static_cast<size_t>(lookup / op.per_row) * op.copies + blockIdx.y) * op.per_row;
  auto* out = reinterpret_cast<float4*>(op.out + (first + lookup % op.per_row) * op.table.cols + group * quant::kGroup);
#pragma unroll
  for (int i = 0; i < quant::kGroup; i += 4) out[i / 4] = {values[i], values[i + 1], values[i + 2], values[i + 3]};
}

}  // namespace

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  require(cudaFuncGetAttributes(&attributes, fetch), "loading a kernel (was Headway built for this card?)");
  return attributes.ptxVersion;
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Begin& op) {
  const size_t bytes = offsetof(ops::Step, parts) + batch.parts * sizeof(ops::Part);
  queue(launcher, begin, {1, kThreads}, batch.step, op.from, static_cast<int>(bytes / sizeof(std::uint32_t)));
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
  queue(launcher, embed, {dim3(ceil_div(groups, kThreads), op.copies), kThreads}, op, batch, op.table.row_bytes());
}

}  // namespace headway::cuda
