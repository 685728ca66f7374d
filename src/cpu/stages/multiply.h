#pragma once

#include <span>

#include "cpu/stages/stages.h"

namespace headway::cpu {

/// Some rows of input, and the matrices to multiply them by.
struct Product {
  ops::Input input;
  int rows = 0;
  const int* picks = nullptr;  // [rows]: which rows of the input; without it, the first ones
  std::span<const ops::Projection> projections;
  int skipped = 0;  // so many of each matrix's first rows are not read, and their outputs not written
};

/// Computes all the products in two parallel loops: one prepares the inputs, and one reads the weights. A result's
/// bits depend only on its row of input and its row of weights. An output may overlap an input.
void multiply(std::span<const Product> products, const Context& context);

/// The same for the rows of the batch.
void multiply(const ops::Input& input, std::span<const ops::Projection> projections, const Context& context);

}  // namespace headway::cpu
