// Routed experts, in two kernels. Every block ranks the router's logits for itself, which costs less than a kernel of
// its own, and takes the same share of rows from each chosen expert. Each row of the step has its own blocks.

#include <algorithm>
#include <vector>

#include "cuda/decode/product.cuh"
#include "cuda/routing.cuh"

namespace headway::cuda::decode {
namespace {

struct ExpertArguments {
  Layout layout;
  ops::Experts op;
  Cut cuts[2];    // gate and up, or down and the shared expert's down
  float* hidden;  // [rows][hidden_width]: the shared expert's activations, then each chosen expert's in rank order
  int hidden_width;
  int routed_start;  // in a row of `hidden`, rounded up to where any unit can start
};

__device__ __forceinline__ Route route_row(const ops::Experts& op) {
  return route<kThreads>(op.logits + blockIdx.y * op.count, op.count, op.used);
}

/// In strides from the first expert's matrices.
__device__ __forceinline__ int place_of(const ops::Experts& op, int expert) {
  return op.places != nullptr ? __ldcg(op.places + expert) : expert;
}

/// A row's blocks share the work.
__device__ __forceinline__ void clear_row(const ops::Residual& residual) {
  const int channels = residual.streams * residual.width;
  float* const row = residual.values + blockIdx.y * channels;
  for (int i = blockIdx.x * kThreads + threadIdx.x; i < channels; i += gridDim.x * kThreads) row[i] = 0;
}

/// `Plain` is for an op that is_plain and has no host sums. The other variant does all that the rest ask for, so
/// `experts_down` needs none.
template <bool Plain>
__global__ void __launch_bounds__(kThreads, 2) experts_gate_up(const __grid_constant__ ExpertArguments args) {
  const ops::Experts& op = args.op;
  const int lane = threadIdx.x % kWarp;
  const Share own = share_of(op.gate.first.rows, blockIdx.x, gridDim.x);
  const Share own_shared = share_of(op.shared_down.data != nullptr ? op.shared_down.cols : 0, blockIdx.x, gridDim.x);
  Product<1> product(args.layout, {args.cuts[lane % 2], lane < 2 * op.used ? own : Share{}});
  const size_t stride = lane % 2 == 0 ? op.gate.stride : op.up.stride;
  const int rank = threadIdx.x % (kWarp / 2);
  const Sums gate = product.sums(2 * rank);
  const Sums up = product.sums(2 * rank + 1);
  const ops::Input input = from_row(op.input, blockIdx.y);
  product.input.load<true>(0, input, product.input.prepare(input));
  wait_for_previous();

  // One of the shared expert's values for each thread, asked for now so that it does not queue behind the weights.
  const ops::Input shared = from_row(op.shared_input, blockIdx.y);
  const int column = own_shared.first + threadIdx.x;
  const bool has_column = threadIdx.x < own_shared.count;
  const float shared_value = has_column ? shared.values[column] : 0;
  const float shared_gate = has_column && shared.gate != nullptr ? shared.gate[column] : 0;

  // Which weights to read is only now known.
  const int expert = route_row(op).expert;
  product.start(__shfl_sync(kWholeWarp, place_of(op, expert), lane / 2) * stride);
  float expert_scale = 1;
  int host_rows = 0;
  if constexpr (!Plain) {
    const int own_expert = __shfl_sync(kWholeWarp, expert, rank);
    if (op.scales != nullptr) expert_scale = op.scales[own_expert];
    if (op.host_sums != nullptr) host_rows = __ldcg(op.host_rows + own_expert);
    if (op.replaces) clear_row(op.residual);
  }
  float* hidden = args.hidden + blockIdx.y * args.hidden_width;
  const float factor = shared.gate != nullptr ? activate(shared.activation, shared_gate) : 1;
  if (has_column) hidden[column] = shared_value * factor;
  product.multiply();

  const float scale = product.input.scale(0, input);
  float* out = hidden + args.routed_start + rank * op.down.first.cols + own.first;
#pragma unroll 1
  for (int i = threadIdx.x / (kWarp / 2); rank < op.used && i < own.count; i += 2 * kWarps) {
    // The slot does not hold the host's rows yet, so what this block made of them is of no use.
    const auto sum = [&](const Sums<1>& sums, int matrix) {
      if (Plain || own.first + i >= host_rows) return sums(i, 0);
      return __ldcg(op.host_sums + ((blockIdx.y * op.used + rank) * 2 + matrix) * op.gate.first.rows + own.first + i);
    };
    const float opening = scale * sum(gate, 0);
    out[i] = (Plain ? silu(opening) : expert_scale * activate_any(op.activation, opening)) * (scale * sum(up, 1));
  }
}

__global__ void __launch_bounds__(kThreads, 2) experts_down(const __grid_constant__ ExpertArguments args) {
  const ops::Experts& op = args.op;
  const int lane = threadIdx.x % kWarp;
  const int terms = op.used + (op.shared_down.data != nullptr ? 1 : 0);
  const bool routed = lane < op.used;
  const Share own = share_of(op.residual.width, blockIdx.x, gridDim.x);
  const int input = routed ? args.routed_start + lane * op.down.first.cols : 0;
  Product<1> product(args.layout, {args.cuts[routed ? 0 : 1], lane < terms ? own : Share{}, input / quant::kGroup});

  // The logits, the places and the weights are older than the previous kernel, so they need no wait.
  const Route chosen = route_row(op);
  product.start(routed ? place_of(op, chosen.expert) * op.down.stride : 0);
  const float weight = routed ? chosen.weight : lane < terms ? sigmoid(__ldcg(op.shared_logit + blockIdx.y)) : 0;

  // Each of a column's threads takes two ranks.
  static_assert(2 * kColumnLanes > ops::kMaxExpertsUsed);
  const int ranks[2] = {lane % kColumnLanes, lane % kColumnLanes + kColumnLanes};
  const float weights[2] = {__shfl_sync(kWholeWarp, weight, ranks[0]), __shfl_sync(kWholeWarp, weight, ranks[1])};
  const Sums<1> sums[2] = {product.sums(ranks[0]), product.sums(ranks[1])};

  product.wait_and_load({args.hidden, args.hidden_width});
  const ResidualAdder residual(op.residual, product);
  product.multiply();
  residual.add(own, [&](int index, int) {
    const auto term = [&](int i) { return ranks[i] < terms ? weights[i] * sums[i](index, 0) : 0; };
    return term(0) + term(1);
  });
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Experts& op) {
  const bool has_shared = op.shared_down.data != nullptr;
  const ops::Matrix& down = op.down.first;
  ExpertArguments args{.op = op};
  args.routed_start = has_shared ? round_up(op.shared_down.cols, kMaxUnitValues) : 0;
  args.hidden_width = args.routed_start + op.used * down.cols;
  args.hidden = launcher.scratch<float>(static_cast<size_t>(rows) * args.hidden_width);

  // The first matrix is used by every chosen expert, the second by `second_uses` of them.
  const auto queue_pair = [&](void (*kernel)(ExpertArguments), int width, const ops::Matrix& first,
                              const ops::Matrix& second, int second_uses) {
    std::vector<ops::Matrix> matrices(op.used, first);
    matrices.insert(matrices.end(), second_uses, second);
    const int blocks = std::max(blocks_for(launcher.card, matrices, rows), ceil_div(args.routed_start, kThreads));
    const int share = ceil_div(first.rows, blocks);
    args.cuts[0] = cut(first, first.cols, share);
    args.cuts[1] = cut(second, second.cols, share);
    const int parts = share * (op.used * args.cuts[0].row_parts() + second_uses * args.cuts[1].row_parts());
    args.layout =
        lay_out(launcher.card, {.rows = rows, .max_tile = 1, .width = width, .parts = parts, .cuts = args.cuts});
    queue_product(launcher, kernel, kernel, blocks, args);
  };
  queue_pair(is_plain(op) && op.host_sums == nullptr ? experts_gate_up<true> : experts_gate_up<false>, op.input.width,
             op.gate.first, op.up.first, op.used);
  queue_pair(experts_down, args.hidden_width, down, has_shared ? op.shared_down : down, has_shared ? 1 : 0);
}

}  // namespace headway::cuda::decode
