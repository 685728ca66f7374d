// The stages of Mix.
#pragma once

#include "cuda/decode/epilogue.cuh"

namespace headway::cuda::decode {

/// A stream's columns of two rows are a run.
__device__ __forceinline__ Run describe(const MixDownStage& stage, const Product& product, int number) {
  const Job& job = product.job;
  const ops::Mix& op = stage.op;
  const int all_rows = job.cuts[0].rows + job.cuts[1].rows;
  const Share pairs =
      share_of((all_rows + 1) / 2, quotient(block_number(), op.streams), quotient(block_count(), op.streams));
  const Share own{2 * pairs.first, min(2 * pairs.count, all_rows - 2 * pairs.first)};
  if (number == 0) notes().terms = own;

  const int first = own.first + 2 * number;
  const int matrix = first >= op.down.rows ? 1 : 0;
  return {.matrix = matrix,
          .share = {first - matrix * op.down.rows, max(0, min(2, own.count - 2 * number))},
          .offset = static_cast<size_t>(own_slice(job) * job.cuts[matrix].row_units * job.cuts[matrix].unit_bytes)};
}

__device__ __forceinline__ void get_ready(const MixDownStage& /*stage*/, Product& /*product*/) { __syncthreads(); }

__device__ __forceinline__ void finish(const MixDownStage& stage, const Product& product) {
  const auto terms = [&](int row) {
    return stage.terms + ((product.first_row() + row) * stage.op.streams + own_slice(product.job)) * stage.term_width;
  };
  const Share own = notes().terms;
  for_outputs(product, own.count, [&](Output output) {
    const float sum = warp_sum<kColumnLanes>(
        product.sum(output.index / 2, output.index % 2, output.row, column_lane(), kColumnLanes));
    if (output.exists && column_lane() == 0)
      terms(output.row)[own.first + output.index] = InputTile::scale(output.row) * sum;
  });
  if (const int row = kThreads - 1 - thread_number(); row < product.rows() && block_number() < stage.op.streams)
    terms(row)[stage.term_width - 1] = InputTile::scale(row);
}

/// Term `at` of a row's first stream.
__device__ __forceinline__ const float* terms_at(const MixStage& stage, int row, int at) {
  return stage.terms + row * stage.op.streams * stage.term_width + at;
}

/// The mean over the streams of eight terms from there on.
__device__ __forceinline__ Octet mean_terms(const MixStage& stage, const float* terms) {
  const int streams = stage.op.streams;
  Octet each[ops::kMaxStreams];
#pragma unroll
  for (int stream = 0; stream < ops::kMaxStreams; ++stream) {
    each[stream] = stream < streams ? Octet::load(terms + stream * stage.term_width) : Octet::all(0);
  }
  static_assert(ops::kMaxStreams == 4);
  const float share = reciprocal(static_cast<float>(streams));
  return Octet::of([&](int i) { return ((each[0].at[i] + each[1].at[i]) + (each[2].at[i] + each[3].at[i])) * share; });
}

/// Each stream's rows are a run.
__device__ __forceinline__ Run describe(const MixUpStage& stage, const Product& /*product*/, int number) {
  const Share own = share_of(stage.op.width, block_number(), block_count());
  return {0, {number * stage.op.width + own.first, number < stage.op.streams ? own.count : 0}};
}

/// Each thread keeps the normed residual for one stream of one output.
__device__ __forceinline__ void get_ready(const MixUpStage& stage, Product& product) {
  const ops::Mix& op = stage.op;
  const Output output(thread_number() / kColumnLanes, Product::share(0).count, product.rows());
  const int stream = min(column_lane(), op.streams - 1);
  const int slice = (product.first_row() + output.row) * op.streams + stream;
  const int column = Product::share(0).first + output.index;

  const float weight = op.norm.weight[(op.norm.shared ? 0 : stream * op.width) + column];
  const auto terms_of = [&](Segment segment) {
    return terms_at(stage, product.first_row() + segment.row, min(segment.column(), op.down.rows - 8));
  };
  Segment segment = Segment{0, 0}.after(product.warp, op.down.rows);
  const float* terms = terms_of(segment);
  const int rows = product.rows();
  wait_until_due();
  const float value = op.residual[slice * op.width + column];
  const float scale = stage.terms[(slice + 1) * stage.term_width - 1];

#pragma unroll 1
  for (; segment.row < rows; segment = segment.after(kWarps, op.down.rows), terms = terms_of(segment))
    product.input().store(segment, mean_terms(stage, terms).activated(ops::Activation::silu));
  if (const int row = kThreads - 1 - thread_number();
      row < product.rows() && op.inject.data != nullptr && block_number() == 0) {
    const Octet logits = mean_terms(stage, terms_at(stage, product.first_row() + row, op.down.rows));
#pragma unroll
    for (int i = 0; i < ops::kMaxStreams; ++i) {
      if (i < op.streams) op.stream_weights[(product.first_row() + row) * op.streams + i] = 2 * sigmoid(logits.at[i]);
    }
  }
  if (output.exists) product.kept(output.row)[output.index * kColumnLanes + column_lane()] = value * weight * scale;
  __syncthreads();
}

__device__ __forceinline__ void finish(const MixUpStage& stage, const Product& product) {
  const ops::Mix& op = stage.op;
  const Share own = Product::share(0);
  for_outputs(product, own.count, [&](Output output) {
    const int stream = column_lane();
    const float normed = product.kept(output.row)[output.index * kColumnLanes + stream];
    const float gated = stream < op.streams ? sigmoid(product.sum(stream, output.index, output.row)) * normed : 0;
    const float mean = warp_sum<kColumnLanes>(gated) * reciprocal(static_cast<float>(op.streams));
    if (output.exists && stream == 0)
      op.out[(product.first_row() + output.row) * op.width + own.first + output.index] = mean;
  });
}

}  // namespace headway::cuda::decode
