// The small ops between products. One kernel serves decode and prefill.

#include "cuda/row_part.cuh"

namespace headway::cuda {
namespace {

constexpr int kMaxThreads = RowPart::kMaxThreads;
constexpr int kCapThreads = 256;

/// One block for each row and slice.
__global__ void __launch_bounds__(kMaxThreads)
    add_normed(const __grid_constant__ ops::AddNormed op, bool is_transparent) {
  if (is_transparent) let_next_start();
  __shared__ float partials[kMaxThreads / kWarp];
  const RowPart first_weights(op.first.norm.weight, 0, op.width);
  const RowPart second_weights(op.second.norm.weight, 0, op.width);
  const RowPart weights(op.norm.weight, 0, op.width);
  wait_for_inputs();

  const size_t start = (static_cast<size_t>(blockIdx.x) * op.slices + blockIdx.y) * op.width;
  RowPart sum(op.first.values, start, op.width);
  RowPart second(op.second.values, start, op.width);
  const RowPart base(op.base, start, op.width);
  sum.normalize(op.first.norm, first_weights, partials);
  second.normalize(op.second.norm, second_weights, partials);
  sum.add(second);
  sum.normalize(op.norm, weights, partials);

  float* const out = op.out + blockIdx.y * op.slice_stride + static_cast<size_t>(blockIdx.x) * op.width;
#pragma unroll
  for (int i = 0; i < RowPart::kQuads; ++i) {
    if (RowPart::column(i) >= op.width) break;
    quad_at(out + RowPart::column(i)) = times_plus(sum.quads[i], op.scale, times(base.quads[i], op.base_scale));
  }
}

__global__ void __launch_bounds__(kCapThreads) soft_cap(float* values, size_t count, float cap) {
  const size_t at = static_cast<size_t>(blockIdx.x) * kCapThreads + threadIdx.x;
  wait_for_inputs();
  if (at < count) values[at] = cap * tanhf(values[at] / cap);
}

}  // namespace

void launch(Launcher& launcher, const ops::Batch& batch, const ops::AddNormed& op) {
  queue(launcher, add_normed, {dim3(batch.rows, op.slices), dim3(RowPart::threads_for(op.width))}, op,
        launcher.is_before_product());
  launcher.set_wake({.is_brief = true});
}

void launch(Launcher& launcher, const ops::Batch& batch, const ops::SoftCap& op) {
  const size_t count = static_cast<size_t>(batch.rows) * op.width;
  queue(launcher, soft_cap, {dim3(ceil_div<size_t>(count, kCapThreads)), kCapThreads}, op.values, count, op.cap);
}

}  // namespace headway::cuda
