#include <vector>

#include "cuda/decode/product.cuh"

namespace headway::cuda::decode {
namespace {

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

template <int Rows, bool Gelu>
__global__ void __launch_bounds__(kThreads, 2) project(const __grid_constant__ ProjectArguments args) {
  // Each matrix's shares start at another block, so that the odd rows of small ones do not pile up.
  const unsigned lane = threadIdx.x % kWarp;
  const Cut& cut = args.cuts[lane < args.count ? lane : 0];
  const Share share = share_of(lane < args.count ? cut.rows : 0, (blockIdx.x + lane) % gridDim.x, gridDim.x);
  Product<Rows, Gelu> product(args.layout, {cut, share});
  product.start();

  // For the output, warps are dealt to the matrices.
  const unsigned matrix = static_cast<unsigned>(product.warp) % args.count;
  const int first = static_cast<unsigned>(product.warp) / args.count * kWarp + lane;
  const int writers = ceil_div<unsigned>(kWarps - matrix, args.count) * kWarp;
  const int count = __shfl_sync(kWholeWarp, share.count, matrix);
  const int width = args.cuts[matrix].rows;
  float* out = args.outs[matrix] + product.first_row() * width + __shfl_sync(kWholeWarp, share.first, matrix);
  const Sums sums = product.sums(matrix);

  product.wait_and_load(args.input);
  product.multiply();
  for (int row = 0; row < product.rows(); ++row) {
    const float scale = product.input.scale(row, args.input);
#pragma unroll 1
    for (int i = first; i < count; i += writers) out[row * width + i] = scale * sums(i, row);
  }
}

template <int Rows>
__global__ void __launch_bounds__(kThreads, 2) project_add(const __grid_constant__ ProjectAddArguments args) {
  const Share own = share_of(args.cut.rows, blockIdx.x, gridDim.x);
  Product<Rows> product(args.layout, {args.cut, threadIdx.x % kWarp == 0 ? own : Share{}});
  product.start();
  const Sums sums = product.sums(0);

  product.wait_and_load(args.input);
  const ResidualAdder residual(args.residual, product);
  product.multiply();
  residual.add(own, [&](int index, int row) {
    return product.input.scale(row, args.input) * sums(index, row, threadIdx.x % kColumnLanes, kColumnLanes);
  });
}

}  // namespace

void launch(Launcher& launcher, int rows, const ops::Project& op) {
  std::vector<ops::Matrix> matrices;
  for (const ops::Projection& projection : op.projections) matrices.push_back(projection.weights);
  const int blocks = blocks_for(launcher.card, matrices);

  ProjectArguments args{.input = op.input, .count = static_cast<int>(matrices.size())};
  Needs needs{.rows = rows, .width = op.input.width, .cuts = {args.cuts, matrices.size()}};
  for (int i = 0; i < args.count; ++i) {
    const int share = ceil_div(matrices[i].rows, blocks);
    args.cuts[i] = cut(matrices[i], op.input.width, share);
    args.outs[i] = op.projections[i].out;
    needs.parts += share * args.cuts[i].row_parts();
  }
  args.layout = lay_out(launcher.card, needs);
  if (op.input.activation == ops::Activation::gelu) {
    queue_product(launcher, project<1, true>, project<kRowTile, true>, blocks, args);
  } else {
    queue_product(launcher, project<1, false>, project<kRowTile, false>, blocks, args);
  }
}

void launch(Launcher& launcher, int rows, const ops::ProjectAdd& op) {
  const int blocks = blocks_for(launcher.card, {&op.weights, 1});
  const int share = ceil_div(op.weights.rows, blocks);
  ProjectAddArguments args{.input = op.input, .cut = cut(op.weights, op.input.width, share), .residual = op.residual};
  args.layout =
      lay_out(launcher.card,
              {.rows = rows, .width = op.input.width, .parts = share * args.cut.row_parts(), .cuts = {&args.cut, 1}});
  queue_product(launcher, project_add<1>, project_add<kRowTile>, blocks, args);
}

}  // namespace headway::cuda::decode
