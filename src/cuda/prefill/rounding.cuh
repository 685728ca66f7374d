#pragma once

#include <cuda_fp16.h>

#include "cuda/launch.h"

namespace headway::cuda::prefill {

/// The columns that a product takes at once.
inline constexpr int kStepColumns = 128;

/// The input of a product as halves. Each row has its own scale, so no outlier overflows and no faint row vanishes.
struct RoundedRows {
  __half* values = nullptr;  // [rows][width]
  float* scales = nullptr;   // [rows], what the values are to be multiplied by
  int rows = 0;
  int width = 0;  // padded with zeros to a multiple of kStepColumns
};

/// Applies the input's norm and gate, and rounds the result into scratch.
RoundedRows round_rows(Launcher& launcher, int rows, const ops::Input& input);

}  // namespace headway::cuda::prefill
