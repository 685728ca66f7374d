#include <algorithm>

#include "cpu/stages/operands.h"

namespace headway::cpu {

void execute(const ops::AddNormed& op, const Context& context) {
  const simd::Kernels& kernels = simd::kernels();
  const int width = op.width;
  context.pool.for_each(context.batch.rows, [&](int row, Scratch& own) {
    auto* sum = own.take<float>(width);
    auto* room = own.take<float>(width);
    for (int slice = 0; slice < op.slices; ++slice) {
      const int index = row * op.slices + slice;
      std::fill_n(sum, width, 0.0F);
      for (const auto& [values, norm] : {op.first, op.second}) {
        if (values != nullptr) kernels.add_scaled(read_row({values, width, norm}, index, room), 1, width, sum);
      }
      normalize(op.norm, sum, width, sum);
      float* out = row_of(op.out + slice * op.slice_stride, row, width);
      kernels.scale(row_of(op.base, index, width), op.base_scale, width, out);
      kernels.add_scaled(sum, op.scale, width, out);
    }
  });
}

void execute(const ops::SoftCap& op, const Context& context) {
  constexpr int kPiece = 16384;
  const int pieces = ceil_div(op.width, kPiece);
  context.pool.for_each(context.batch.rows * pieces, [&](int index, Scratch& /*own*/) {
    const int first = index % pieces * kPiece;
    float* values = row_of(op.values, index / pieces, op.width) + first;
    simd::kernels().soft_cap(values, op.cap, std::min(kPiece, op.width - first), values);
  });
}

}  // namespace headway::cpu
