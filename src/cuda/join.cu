// A draft head's input. Its two halves have their own blocks, since each is a chain of loads that miss every cache.

#include "cuda/row_part.cuh"
#include "cuda/table_rows.cuh"

namespace headway::cuda {
namespace {

/// Half `blockIdx.z` of stream `blockIdx.y` of a row of the output.
__device__ __forceinline__ float* out_for(const ops::Join& op, int row) {
  return op.out + ((static_cast<size_t>(row) * op.streams + blockIdx.y) * 2 + blockIdx.z) * op.table.cols;
}

__device__ __forceinline__ void join_embedding(const ops::Join& op, const ops::Batch& batch, size_t row_bytes,
                                               float* partials) {
  extern __shared__ __align__(16) float decoded[][quant::kGroup];
  const int row = static_cast<int>(blockIdx.x);
  const int width = op.table.cols;
  const RowPart weights(op.embedding_norm.weight, 0, width);
  const bool is_token_settled = op.adds_to_history();
  if (!is_token_settled) wait_for_inputs();

  if (threadIdx.x * quant::kGroup < width) {
    const Token token = __ldcg(op.texts.of(batch.part_of(row).sequence) + batch.position(row));
    decode_group(op.table.format, op.table.data + token * row_bytes, threadIdx.x, decoded[threadIdx.x]);
  }
  __syncthreads();
  RowPart embedding(decoded[0], 0, width);
  embedding.normalize(op.embedding_norm, weights, partials);
  if (is_token_settled) wait_for_inputs();
  embedding.store(out_for(op, row), width);
}

/// Writes the row's h where the next row needs it. The block of a part's last row also serves the first, since a long
/// pass may come round to the slot of the history that it reads for that.
__device__ __forceinline__ void join_hidden(const ops::Join& op, const ops::Batch& batch, float* partials) {
  const int row = static_cast<int>(blockIdx.x);
  const int width = op.table.cols;
  const int start = static_cast<int>(blockIdx.y) * width;
  const RowPart last_weights(op.last_norm.weight, 0, width);
  const RowPart weights(op.hidden_norm.weight, start, width);
  wait_for_inputs();

  const size_t first_stream = static_cast<size_t>(row) * op.streams * width;
  RowPart hidden(op.hidden, first_stream + start, width);
  float more_squares = 0;
#pragma unroll
  for (int stream = 0; stream < ops::kMaxStreams; ++stream) {
    const bool counts = stream * width < op.hidden_norm.group && op.hidden_norm.group > width && stream != blockIdx.y;
    const RowPart other(counts ? op.hidden : nullptr, first_stream + stream * width, width);
    more_squares += other.dot(other);
  }

  const bool has_history = op.history.values != nullptr;
  const bool is_last = batch.ends_part(row);
  const int position = batch.position(row);
  const ops::History history = op.history.of(batch.part_of(row).sequence);
  if (has_history && is_last) {
    const int before = position - batch.part_rows();
    RowPart(before >= 0 ? history.row(before) : nullptr, start, width)
        .store(out_for(op, row + 1 - batch.part_rows()), width);
  }
  if (op.hidden == nullptr) return;

  hidden.normalize(op.last_norm, last_weights, partials);
  hidden.normalize(op.hidden_norm, weights, partials, more_squares);
  if (!has_history || !is_last) hidden.store(out_for(op, has_history ? row + 1 : row), width);
  if (has_history && (is_last || batch.phase == ops::Phase::decode)) hidden.store(history.row(position) + start, width);
}

/// A block for each row, stream and half.
__global__ void __launch_bounds__(RowPart::kMaxThreads)
    join(const __grid_constant__ ops::Join op, const ops::Batch batch, size_t row_bytes, bool is_transparent) {
  if (is_transparent) let_next_start();
  __shared__ float partials[RowPart::kMaxThreads / kWarp];
  blockIdx.z == 0 ? join_embedding(op, batch, row_bytes, partials) : join_hidden(op, batch, partials);
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::Join& op) {
  const int width = op.table.cols;
  queue(launcher, join, {dim3(batch.rows, op.streams, 2), dim3(RowPart::threads_for(width)), width * sizeof(float)}, op,
        batch, op.table.row_bytes(), launcher.is_before_product());
  launcher.set_wake({.is_brief = true});
}

}  // namespace headway::cuda
