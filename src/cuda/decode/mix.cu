// The mixer, in two kernels. In the first a block takes one stream's columns of some rows of `down` and `inject`, so
// that it reads a quarter of the residual and not all of it. The second adds up the streams' terms.

#include <algorithm>

#include "cuda/decode/product.cuh"

namespace headway::cuda::decode {
namespace {

struct MixArguments {
  Layout layout;
  ops::Mix op;
  Cut cuts[2];   // down and inject over one stream's columns, or up
  float* terms;  // [rows][streams][term_width]: down's rows, inject's rows, and last the norm's scale
  int term_width;
};

constexpr int kTermExtras = 8;
/// In the second kernel, a thread for each stream of each column.
constexpr int kMaxColumns = kThreads / ops::kMaxStreams;

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) mix_down(const __grid_constant__ MixArguments args) {
  const ops::Mix& op = args.op;
  const int stream = blockIdx.x % op.streams;

  // A stream's columns of one row are a run. The rows of `inject` count on from those of `down`.
  const int lane = threadIdx.x % kWarp;
  const Share own = share_of(args.cuts[0].rows + args.cuts[1].rows, blockIdx.x / op.streams, gridDim.x / op.streams);
  const bool injects = own.first + lane >= op.down.rows;
  const Cut& cut = args.cuts[injects ? 1 : 0];
  Product<Rows> product(args.layout,
                        {cut, {own.first + lane - (injects ? op.down.rows : 0), lane < own.count ? 1 : 0}});
  product.start(stream * cut.row_units * cut.unit_bytes);
  const int run = threadIdx.x / kColumnLanes;
  const Sums sums = product.sums(run);

  ops::Input input{op.residual + stream * op.width, op.width, op.norm};
  if (!op.norm.shared) input.norm.weight += stream * op.width;
  product.wait_and_load(input, op.streams);
  product.multiply();
  for (int row = 0; row < product.rows(); ++row) {
    float* terms = args.terms + ((product.first_row() + row) * op.streams + stream) * args.term_width;
    const float scale = product.input.scale(row, input);
    const float sum = warp_sum<kColumnLanes>(run < own.count ? sums(0, row, lane % kColumnLanes, kColumnLanes) : 0);
    if (run < own.count && lane % kColumnLanes == 0) terms[own.first + run] = scale * sum;
    if (threadIdx.x == 0 && blockIdx.x < op.streams) terms[args.term_width - 1] = scale;
  }
}

/// The mean over the streams of eight of a row's terms.
__device__ __forceinline__ Octet mean_terms(const MixArguments& args, int row, int at) {
  const float* terms = args.terms + row * args.op.streams * args.term_width + at;
  Octet each[ops::kMaxStreams];
#pragma unroll
  for (int stream = 0; stream < ops::kMaxStreams; ++stream) {
    each[stream] = stream < args.op.streams ? Octet::load(terms + stream * args.term_width) : Octet::all(0);
  }
  static_assert(ops::kMaxStreams == 4);
  const float share = __fdividef(1, args.op.streams);
  return Octet::of([&](int i) { return ((each[0].at[i] + each[1].at[i]) + (each[2].at[i] + each[3].at[i])) * share; });
}

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) mix_up(const __grid_constant__ MixArguments args) {
  const ops::Mix& op = args.op;
  const int lane = threadIdx.x % kWarp;
  const Share own = share_of(op.width, blockIdx.x, gridDim.x);
  Product<Rows> product(args.layout, {args.cuts[0], {lane * op.width + own.first, lane < op.streams ? own.count : 0}});
  product.start();

  // The residual is older than the previous kernel, so it needs no wait.
  const int stream = threadIdx.x % ops::kMaxStreams;
  const int index = threadIdx.x / ops::kMaxStreams;
  const int column = own.first + index;
  const bool has_work = stream < op.streams && index < own.count;
  const auto own_stream = [&](int row) { return (product.first_row() + row) * op.streams + stream; };
  const Sums sums = product.sums(stream);
  float normed[Rows] = {};
  float scales[Rows] = {};
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (!has_work || row >= product.rows()) continue;
    normed[row] = __ldcg(op.residual + own_stream(row) * op.width + column) *
                  op.norm.weight[(op.norm.shared ? 0 : stream * op.width) + column];
  }
  wait_for_previous();

#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (has_work && row < product.rows()) scales[row] = args.terms[(own_stream(row) + 1) * args.term_width - 1];
  }
#pragma unroll 1
  for (int row = 0; row < product.rows(); ++row) {
    const int step_row = product.first_row() + row;
#pragma unroll 1
    for (int first = product.warp * kWarp * 8; first < op.down.rows; first += kThreads * 8) {
      const Octet low = mean_terms(args, step_row, min(first + lane * 8, op.down.rows - 8));
      product.input.store(row, first + lane * 8, low.activated(ops::Activation::silu));
    }
    if (op.inject.data != nullptr && blockIdx.x == 0 && threadIdx.x == kThreads - 1) {
      const Octet logits = mean_terms(args, step_row, op.down.rows);
#pragma unroll
      for (int i = 0; i < ops::kMaxStreams; ++i) {
        if (i < op.streams) op.stream_weights[step_row * op.streams + i] = 2 * sigmoid(logits.at[i]);
      }
    }
  }
  product.multiply();
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (row >= product.rows()) break;
    const float gated = has_work ? sigmoid(sums(index, row)) * normed[row] * scales[row] : 0;
    const float mean = __fdividef(warp_sum<ops::kMaxStreams>(gated), op.streams);
    if (has_work && stream == 0) op.out[(product.first_row() + row) * op.width + column] = mean;
  }
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Mix& op) {
  const Card& card = launcher.card;
  MixArguments args{.op = op, .term_width = op.down.rows + kTermExtras};
  args.terms = launcher.scratch<float>(static_cast<size_t>(rows) * op.streams * args.term_width);

  const bool injects = op.inject.data != nullptr;
  args.cuts[0] = cut(op.down, op.width, 1);
  args.cuts[1] = cut(injects ? op.inject : op.down, op.width, 1);
  if (!injects) args.cuts[1].rows = 0;
  const int runs = op.down.rows + args.cuts[1].rows;
  const int stream_blocks = std::max(ceil_div(runs, kWarp), card.multiprocessors / op.streams);
  const int parts = ceil_div(runs, stream_blocks) * std::max(args.cuts[0].row_parts(), args.cuts[1].row_parts());
  args.layout = lay_out(card, {.rows = rows, .width = op.width, .parts = parts, .cuts = args.cuts});
  queue_product(launcher, mix_down<1>, mix_down<kRowTile>, stream_blocks * op.streams, args);

  const int blocks = std::max(blocks_for(card, {&op.up, 1}), ceil_div(op.width, kMaxColumns));
  const int share = ceil_div(op.width, blocks);
  args.cuts[0] = cut(op.up, op.up.cols, share);
  args.layout = lay_out(card, {.rows = rows,
                               .width = op.up.cols,
                               .parts = op.streams * share * args.cuts[0].row_parts(),
                               .cuts = {args.cuts, 1}});
  queue_product(launcher, mix_up<1>, mix_up<kRowTile>, blocks, args);
}

}  // namespace headway::cuda::decode
