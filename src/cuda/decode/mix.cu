// The mixer, in two kernels. In the first a block takes one stream's columns of some rows of `down` and `inject`, so
// that it reads a quarter of the residual and not all of it. The second adds up the streams' parts.

#include <algorithm>

#include "cuda/decode/product.cuh"

namespace headway::cuda::decode {
namespace {

struct MixArguments {
  Layout layout;
  ops::Mix op;
  Cut cuts[2];    // down and inject over one stream's columns, or up
  int slices[2];  // bytes of one stream's columns
  float* parts;   // [rows][streams][part_width]: down's rows, inject's rows, then the norm's scale
  int part_width;
};

constexpr int kPartExtras = 8;

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) mix_down(const __grid_constant__ MixArguments args) {
  const ops::Mix& op = args.op;
  const int stream = blockIdx.x % op.streams;
  const auto share = [&](int matrix) {
    return share_of(args.cuts[matrix].rows, blockIdx.x / op.streams, gridDim.x / op.streams);
  };
  Product<Rows> product(args.layout);
  product.start(2,
                [&](int lane) { return run_of(args.cuts[lane % 2], share(lane % 2), stream * args.slices[lane % 2]); });

  ops::Input input{.width = op.width, .norm = op.norm};
  if (!op.norm.shared) input.norm.weight += stream * op.width;
  const int matrix = threadIdx.x / kWarp % 2;
  const Share own = share(matrix);
  const auto part = [&](int row) { return (product.first_row() + row) * op.streams + stream; };
  prefetch(input.norm, op.width);
  wait_for_inputs();

#pragma unroll 1
  for (int row = 0; row < product.rows(); ++row) {
    input.values = op.residual + part(row) * op.width;
    const float scale = product.input.load(row, input);
    if (threadIdx.x == 0 && blockIdx.x < op.streams) args.parts[(part(row) + 1) * args.part_width - 1] = scale;
  }
  product.multiply();
  for (int row = 0; row < product.rows(); ++row) {
    float* out = args.parts + part(row) * args.part_width + matrix * op.down.rows + own.first;
    for (int i = threadIdx.x / (2 * kWarp) * kWarp + threadIdx.x % kWarp; i < own.count; i += kThreads / 2) {
      out[i] = product.sum(matrix, i, row);
    }
  }
}

/// The mean over the streams of values `at` to `at + 3` of a row's parts.
__device__ __forceinline__ float4 mean_part(const MixArguments& args, int row, int at) {
  const float* parts = args.parts + row * args.op.streams * args.part_width + at;
  float4 sum = splat(0);
#pragma unroll
  for (int stream = 0; stream < ops::kMaxStreams; ++stream) {
    const float4 x = stream < args.op.streams ? load4(parts + stream * args.part_width) : splat(0);
    sum = {sum.x + x.x, sum.y + x.y, sum.z + x.z, sum.w + x.w};
  }
  return sum * splat(__frcp_rn(args.op.streams));
}

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) mix_up(const __grid_constant__ MixArguments args) {
  const ops::Mix& op = args.op;
  const Share own = share_of(op.width, blockIdx.x, gridDim.x);
  Product<Rows> product(args.layout);
  product.start(op.streams, [&](int lane) { return run_of(args.cuts[0], {lane * op.width + own.first, own.count}); });

  // Four neighbouring threads share a column, one for each stream. The residual is older than the previous kernel.
  const int stream = threadIdx.x % ops::kMaxStreams;
  const int index = threadIdx.x / ops::kMaxStreams;
  const int column = own.first + index;
  const bool has_work = stream < op.streams && index < own.count;
  const auto part = [&](int row) { return (product.first_row() + row) * op.streams + stream; };
  float normed[Rows] = {};
  float scales[Rows] = {};
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (!has_work || row >= product.rows()) continue;
    normed[row] = __ldcg(op.residual + part(row) * op.width + column) *
                  op.norm.weight[(op.norm.shared ? 0 : stream * op.width) + column];
  }
  wait_for_inputs();

#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (row >= product.rows()) continue;
    const int step_row = product.first_row() + row;
    if (has_work) scales[row] = args.parts[(part(row) + 1) * args.part_width - 1];
    for (int quad = threadIdx.x; (quad & -kWarp) * 4 < op.down.rows; quad += kThreads) {
      const float4 low = quad * 4 < op.down.rows ? mean_part(args, step_row, quad * 4) : splat(0);
      product.input.store(row, quad, activate(ops::Activation::silu, low));
    }
    if (op.inject.data != nullptr && blockIdx.x == 0 && threadIdx.x >= kThreads - op.streams) {
      const int target = kThreads - 1 - threadIdx.x;
      const float4 x = mean_part(args, step_row, op.down.rows);
      const float logit = target == 0 ? x.x : target == 1 ? x.y : target == 2 ? x.z : x.w;
      op.stream_weights[step_row * op.streams + target] = 2 * sigmoid(logit);
    }
  }
  product.multiply();
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (row >= product.rows()) continue;
    const float gated = has_work ? sigmoid(product.sum(stream, index, row)) * normed[row] * scales[row] : 0;
    const float mean = warp_sum<ops::kMaxStreams>(gated) * __frcp_rn(op.streams);
    if (has_work && stream == 0) op.out[(product.first_row() + row) * op.width + column] = mean;
  }
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Mix& op) {
  const bool injects = op.inject.data != nullptr;
  MixArguments args{.op = op, .part_width = op.down.rows + kPartExtras};
  args.parts = launcher.scratch<float>(static_cast<size_t>(rows) * op.streams * args.part_width);

  for (int i = 0; i < 2; ++i) {
    const ops::Matrix& matrix = i == 1 && injects ? op.inject : op.down;
    args.cuts[i] = cut(matrix, op.width);
    args.slices[i] = static_cast<int>(quant::bytes_for(matrix.format, op.width));
  }
  if (!injects) args.cuts[1].rows = 0;
  const int stream_blocks = std::max(1, launcher.card.multiprocessors / op.streams);
  args.layout =
      lay_out(launcher.card, {.rows = rows,
                              .width = op.width,
                              .sums = sums_for(args.cuts[0], stream_blocks) + sums_for(args.cuts[1], stream_blocks),
                              .cuts = args.cuts});
  queue_product(launcher, mix_down<1>, mix_down<kRowTile>, stream_blocks * op.streams, args);

  args.cuts[0] = cut(op.up);
  const int blocks = blocks_for(launcher.card, op.width, kMaxBlockColumns);
  args.layout = lay_out(launcher.card, {.rows = rows,
                                        .width = op.up.cols,
                                        .sums = op.streams * ceil_div(op.width, blocks) * args.cuts[0].segments,
                                        .cuts = {args.cuts, 1}});
  queue_product(launcher, mix_up<1>, mix_up<kRowTile>, blocks, args);
}

}  // namespace headway::cuda::decode
