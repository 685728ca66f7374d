// What the stages share in making their output from the sums.
#pragma once

#include "cuda/decode/product.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda::decode {

/// One of the values that a block makes.
struct Output {
  int row;    // within the tile
  int index;  // within the block's columns
  bool exists;

  /// Number `number` of `columns` values for each of `rows` rows. One that does not exist stands in for the first.
  __device__ __forceinline__ Output(int number, int columns, int rows) : exists(number < columns * rows) {
    row = exists ? quotient(number, columns) : 0;
    index = exists ? number - row * columns : 0;
  }
};

__device__ __forceinline__ int column_lane() { return thread_number() % kColumnLanes; }

/// Calls `work(output)` for each of `columns` values in each row, on kColumnLanes neighbouring threads of a whole warp.
template <class Work>
__device__ __forceinline__ void for_outputs(const Product& product, int columns, Work work) {
#pragma unroll 1
  for (int first = 0; first + product.warp * kWarp / kColumnLanes < columns * product.rows();
       first += kThreads / kColumnLanes) {
    work(Output(first + thread_number() / kColumnLanes, columns, product.rows()));
  }
}

/// Comes after the dependency wait and before the multiplication.
__device__ __forceinline__ void ask_for_stream_weights(const ops::Residual& residual, const Product& product) {
  if (thread_number() >= product.rows() * residual.streams) return;
  if (residual.weights == nullptr) {
    notes().stream_weights[thread_number()] = 1;
  } else {
    const float* weights = residual.weights + product.first_row() * residual.streams;
    copy_few_async<sizeof(float)>(notes().stream_weights + thread_number(), weights + thread_number(), true);
  }
}

/// Adds the outputs in the first run's columns. Each is the sum of `term(output)` over its threads.
template <class Term>
__device__ __forceinline__ void add_to_residual(const ops::Residual& residual, const Product& product, Term term) {
  const Share columns = Product::share(0);
  for_outputs(product, columns.count, [&](Output output) {
    const float sum = warp_sum<kColumnLanes>(term(output));
    if (!output.exists || column_lane() >= residual.streams) return;
    const int stream = output.row * residual.streams + column_lane();
    float* values = residual.values + (product.first_row() * residual.streams + stream) * residual.width;
    __builtin_assume(__isGlobal(values));
    // No other thread adds to this value, so there is no order to depend on. The atomic saves waiting for a load.
    atomicAdd(values + columns.first + output.index, notes().stream_weights[stream] * sum);
  });
}

}  // namespace headway::cuda::decode
