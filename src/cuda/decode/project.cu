#include "cuda/decode/product.cuh"

namespace headway::cuda::decode {
namespace {

constexpr int kMaxBlockSums = 2048;

struct ProjectArguments {
  Layout layout;
  ops::Input input;
  int count;
  Cut cuts[ops::kMaxProjections];
  float* outs[ops::kMaxProjections];
};

struct ProjectAddArguments {
  Layout layout;
  ops::Input input;
  Cut cut;
  ops::Residual residual;
};

template <int Rows>
__device__ __forceinline__ void load_rows(const Product<Rows>& product, const ops::Input& input) {
#pragma unroll 1
  for (int row = 0; row < product.rows(); ++row) product.input.load(row, from_row(input, product.first_row() + row));
}

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) project(const __grid_constant__ ProjectArguments args) {
  // Each matrix's shares start at another block, so that the odd rows of small ones do not pile up.
  const auto share = [&](int matrix) {
    return share_of(args.cuts[matrix].rows, (blockIdx.x + matrix) % gridDim.x, gridDim.x);
  };
  Product<Rows> product(args.layout);
  product.start(args.count, [&](int lane) {
    const int matrix = min(lane, args.count - 1);
    return run_of(args.cuts[matrix], share(matrix));
  });

  // Warps are dealt to the matrices for the output.
  const int matrix = threadIdx.x / kWarp % args.count;
  const int first = threadIdx.x / kWarp / args.count * kWarp + threadIdx.x % kWarp;
  const int writers = ceil_div(kWarps - matrix, args.count) * kWarp;
  const Share own = share(matrix);

  prefetch(args.input.norm, args.input.width);
  wait_for_inputs();
  load_rows(product, args.input);
  product.multiply();
  for (int row = 0; row < product.rows(); ++row) {
    float* out = args.outs[matrix] + (product.first_row() + row) * args.cuts[matrix].rows + own.first;
    for (int i = first; i < own.count; i += writers) out[i] = product.sum(matrix, i, row);
  }
}

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) project_add(const __grid_constant__ ProjectAddArguments args) {
  const Share own = share_of(args.cut.rows, blockIdx.x, gridDim.x);
  Product<Rows> product(args.layout);
  product.start(1, [&](int) { return run_of(args.cut, own); });
  prefetch(args.input.norm, args.input.width);
  wait_for_inputs();
  const ResidualAdder residual(args.residual, product, own);
  load_rows(product, args.input);
  product.multiply();
  residual.add([&](int index, int row) { return product.sum(0, index, row); });
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Project& op) {
  ProjectArguments args{.input = op.input, .count = static_cast<int>(op.projections.size())};
  int weight_rows = 0;
  for (int i = 0; i < args.count; ++i) {
    args.cuts[i] = cut(op.projections[i].weights);
    args.outs[i] = op.projections[i].out;
    weight_rows += args.cuts[i].rows * args.cuts[i].segments;
  }
  const int blocks = blocks_for(launcher.card, weight_rows, kMaxBlockSums);
  Needs needs{.rows = rows, .width = op.input.width, .cuts = {args.cuts, op.projections.size()}};
  for (const Cut& each : needs.cuts) needs.sums += sums_for(each, blocks);
  args.layout = lay_out(launcher.card, needs);
  queue_product(launcher, project<1>, project<kRowTile>, blocks, args);
}

void launch(Launcher& launcher, int rows, const ops::ProjectAdd& op) {
  ProjectAddArguments args{.input = op.input, .cut = cut(op.weights), .residual = op.residual};
  const int blocks = blocks_for(launcher.card, args.cut.rows, kMaxBlockColumns);
  args.layout =
      lay_out(launcher.card,
              {.rows = rows, .width = op.input.width, .sums = sums_for(args.cut, blocks), .cuts = {&args.cut, 1}});
  queue_product(launcher, project_add<1>, project_add<kRowTile>, blocks, args);
}

}  // namespace headway::cuda::decode
