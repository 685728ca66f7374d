// Routed experts, in two kernels. Every block ranks the router's logits for itself, which costs less than a kernel of
// its own, and takes the same share of rows from each chosen expert. Each row of the step has its own blocks.

#include "cuda/decode/product.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::decode {
namespace {

struct ExpertArguments {
  Layout layout;
  ops::Experts op;
  Cut cuts[2];    // gate and up, or down and the shared expert's down
  float* hidden;  // [rows][hidden_width]: each chosen expert's activations in rank order, then the shared one's
  int hidden_width;
};

__device__ __forceinline__ Route route_row(const ops::Experts& op) {
  return route(op.logits + blockIdx.y * op.count, op.count, op.used);
}

__global__ void __launch_bounds__(kThreads, 2) experts_gate_up(const __grid_constant__ ExpertArguments args) {
  const ops::Experts& op = args.op;
  const int inner = op.gate.first.rows;
  const Share own = share_of(inner, blockIdx.x, gridDim.x);
  const Share own_shared = share_of(args.hidden_width - op.used * inner, blockIdx.x, gridDim.x);
  float* hidden = args.hidden + blockIdx.y * args.hidden_width;
  Product<1> product(args.layout);
  prefetch(op.input.norm, op.input.width);
  wait_for_inputs();

  // Which weights to read is only now known. Everything else is done while they are on their way.
  product.start(2 * op.used, [&](int lane) {
    const int expert = __shfl_sync(kWholeWarp, route_row(op).expert, lane / 2);
    return run_of(args.cuts[lane % 2], own, expert * (lane % 2 == 0 ? op.gate.stride : op.up.stride));
  });
  product.input.load(0, from_row(op.input, blockIdx.y));
  const ops::Input shared = from_row(op.shared_input, blockIdx.y);
  for (int i = own_shared.first + kThreads - 1 - threadIdx.x; i < own_shared.first + own_shared.count; i += kThreads) {
    const float gate = shared.gate != nullptr ? cuda::activate(shared.activation, shared.gate[i]) : 1;
    hidden[op.used * inner + i] = shared.values[i] * gate;
  }
  product.multiply();

  const int rank = threadIdx.x / kWarp;
  for (int i = threadIdx.x % kWarp; rank < op.used && i < own.count; i += kWarp) {
    hidden[rank * inner + own.first + i] = silu(product.sum(2 * rank, i, 0)) * product.sum(2 * rank + 1, i, 0);
  }
}

__global__ void __launch_bounds__(kThreads, 2) experts_down(const __grid_constant__ ExpertArguments args) {
  __shared__ float weights[kWarp];
  const ops::Experts& op = args.op;
  const int terms = op.used + (op.shared_down.data != nullptr ? 1 : 0);
  const Share own = share_of(op.residual.width, blockIdx.x, gridDim.x);
  Product<1> product(args.layout);

  // The logits and the residual are older than the previous kernel, so they need no wait.
  product.start(terms, [&](int lane) {
    const Route chosen = route_row(op);
    const bool routed = lane < op.used;
    if (lane < terms) weights[lane] = routed ? chosen.weight : sigmoid(__ldcg(op.shared_logit + blockIdx.y));
    return run_of(args.cuts[routed ? 0 : 1], own, routed ? chosen.expert * op.down.stride : 0,
                  lane * op.down.first.cols / quant::kGroup);
  });
  wait_for_inputs();

  const ResidualAdder residual(op.residual, product, own);
  product.input.load(0, {.values = args.hidden + blockIdx.y * args.hidden_width, .width = args.hidden_width});
  product.multiply();
  residual.add([&](int index, int) {
    float sum = 0;
#pragma unroll 4
    for (int rank = 0; rank < terms; ++rank) sum = fmaf(weights[rank], product.sum(rank, index, 0), sum);
    return sum;
  });
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Experts& op) {
  const bool has_shared = op.shared_down.data != nullptr;
  ExpertArguments args{.op = op, .cuts = {cut(op.gate.first), cut(op.up.first)}};
  args.hidden_width = op.used * op.down.first.cols + (has_shared ? op.shared_down.cols : 0);
  args.hidden = launcher.scratch<float>(static_cast<size_t>(rows) * args.hidden_width);
  const auto queue_with = [&](void (*kernel)(ExpertArguments), int blocks, int width, int sums) {
    args.layout =
        lay_out(launcher.card, {.rows = rows, .max_tile = 1, .width = width, .sums = sums, .cuts = args.cuts});
    queue_product(launcher, kernel, kernel, blocks, args);
  };

  int blocks = launcher.card.multiprocessors;
  queue_with(experts_gate_up, blocks, op.input.width,
             op.used * (sums_for(args.cuts[0], blocks) + sums_for(args.cuts[1], blocks)));

  args.cuts[0] = cut(op.down.first);
  args.cuts[1] = has_shared ? cut(op.shared_down) : args.cuts[0];
  blocks = blocks_for(launcher.card, op.residual.width, kMaxBlockColumns);
  queue_with(experts_down, blocks, args.hidden_width,
             op.used * sums_for(args.cuts[0], blocks) + sums_for(args.cuts[1], blocks));
}

}  // namespace headway::cuda::decode
