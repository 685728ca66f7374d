#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "cuda/lanes.h"

namespace headway::cuda {

/// Value `index` of some words in a float format.
template <class Block>
__device__ __forceinline__ float float_in(const std::uint32_t* words, unsigned index) {
  if constexpr (Block::kFormat == quant::Format::f32) {
    return __uint_as_float(words[index]);
  } else if constexpr (Block::kFormat == quant::Format::f16) {
    return __half2float(__ushort_as_half(words[index / 2] >> index % 2 * 16));
  } else {
    return __uint_as_float(words[index / 2] >> index % 2 * 16 << 16);
  }
}

}  // namespace headway::cuda
