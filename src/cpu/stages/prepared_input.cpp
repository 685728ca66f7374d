#include "cpu/stages/prepared_input.h"

#include <algorithm>

#include "cpu/stages/operands.h"

namespace headway::cpu {

PreparedInput::PreparedInput(const Product& product, Scratch& scratch) : product_(product) {
  const auto is_float = [](const ops::Projection& projection) { return quant::is_float(projection.weights.format); };
  const size_t rows = product.rows;
  if (std::ranges::any_of(product.projections, is_float)) floats_ = scratch.take<float>(rows * product.input.width);
  if (!std::ranges::all_of(product.projections, is_float)) rounded_ = scratch.take<simd::InputGroup>(rows * groups());
}

void PreparedInput::prepare(int row, Scratch& own) const {
  const int width = product_.input.width;
  const float* values =
      read_row(product_.input, product_.picks != nullptr ? product_.picks[row] : row, own.take<float>(width));
  if (floats_ != nullptr) std::copy_n(values, width, row_of(floats_, row, width));
  if (rounded_ != nullptr) simd::kernels().quantize(values, groups(), row_of(rounded_, row, groups()));
}

void PreparedInput::multiply(const simd::Patch& patch, int first) const {
  if (quant::is_float(patch.weights.format)) {
    simd::kernels().multiply_floats(patch, row_of(floats_, first, patch.weights.cols));
  } else {
    simd::kernels().multiply_blocks(patch, row_of(rounded_, first, groups()));
  }
}

}  // namespace headway::cpu
