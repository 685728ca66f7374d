#pragma once

#include "cpu/simd/kernels.h"
#include "cpu/stages/multiply.h"

namespace headway::cpu {

/// A product's input in the forms that its matrices need: floats, int8 or both.
class PreparedInput {
 public:
  /// Takes the memory, but leaves the work to `prepare`.
  PreparedInput(const Product& product, Scratch& scratch);

  void prepare(int row, Scratch& own) const;

  /// Multiplies by the prepared rows from `first` on.
  void multiply(const simd::Patch& patch, int first) const;

 private:
  [[nodiscard]] int groups() const { return product_.input.width / quant::kGroup; }

  Product product_;
  float* floats_ = nullptr;
  simd::InputGroup* rounded_ = nullptr;
};

}  // namespace headway::cpu
