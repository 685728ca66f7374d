// The stages of Project and ProjectAdd.
#pragma once

#include "cuda/decode/epilogue.cuh"

namespace headway::cuda::decode {

__device__ __forceinline__ Run describe(const ProjectStage& stage, const Product& product, int number) {
  const Job& job = product.job;
  if (number >= stage.count) return {};
  const bool takes_floats = is_float_block(job);
  if (job.float_blocks > 0 && takes_floats != job.cuts[number].is_float) return {};
  const unsigned blocks = takes_floats ? job.float_blocks : block_count() - job.float_blocks;
  // Each matrix's shares start at another block, so that the odd rows of small ones do not pile up.
  const unsigned turned = block_number() - (takes_floats ? 0 : job.float_blocks) + min(number, blocks);
  return {number, share_of(job.cuts[number].rows, turned < blocks ? turned : turned - blocks, blocks)};
}

__device__ __forceinline__ void get_ready(const ProjectStage& /*stage*/, Product& /*product*/) { __syncthreads(); }

__device__ __forceinline__ void finish(const ProjectStage& stage, const Product& product) {
  int columns = 0;
#pragma unroll
  for (int matrix = 0; matrix < ops::kMaxProjections; ++matrix) columns += Product::share(matrix).count;
#pragma unroll 1
  for (int number = thread_number(); number < columns * product.rows(); number += kThreads) {
    auto [row, index, exists] = Output(number, columns, product.rows());
    int matrix = 0;
#pragma unroll 1
    for (; index >= Product::share(matrix).count; ++matrix) index -= Product::share(matrix).count;
    const int at = (product.first_row() + row) * product.job.cuts[matrix].rows + Product::share(matrix).first + index;
    stage.outs[matrix][at] = InputTile::scale(row) * product.sum(matrix, index, row);
  }
}

__device__ __forceinline__ Run describe(const ProjectAddStage& /*stage*/, const Product& product, int number) {
  const Job& job = product.job;
  return {0, number == 0 ? share_of(job.cuts[0].rows, block_number(), block_count()) : Share{}};
}

__device__ __forceinline__ void get_ready(const ProjectAddStage& stage, Product& product) {
  ask_for_stream_weights(stage.residual, product);
  __syncthreads();
}

__device__ __forceinline__ void finish(const ProjectAddStage& stage, const Product& product) {
  add_to_residual(stage.residual, product, [&](Output output) {
    return InputTile::scale(output.row) * product.sum(0, output.index, output.row, column_lane(), kColumnLanes);
  });
}

}  // namespace headway::cuda::decode
