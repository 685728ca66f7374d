#pragma once

// Decoding single rows of a matrix of any format.

#include "cuda/codebooks.cuh"
#include "cuda/lanes.cuh"

namespace headway::cuda {

/// The values of a row's group number `group`.
__device__ __forceinline__ void decode_group(quant::Format format, const std::byte* data, int group,
                                             float (&values)[quant::kGroup]) {
  const auto* row = reinterpret_cast<const std::uint8_t*>(data);
  quant::with_format(format, [&]<class Block>(Block) {
    if constexpr (Block::kIsFloat) {
      const auto* words = reinterpret_cast<const std::uint32_t*>(row + group * quant::kGroup * Block::kBytes);
#pragma unroll
      for (int i = 0; i < quant::kGroup; ++i) values[i] = float_in<Block>(words, i);
    } else {
      const quant::Group<Lanes> unpacked = quant::unpack<Block, Lanes>(row, group, {kCodebooks.words});
#pragma unroll
      for (int i = 0; i < quant::kGroup; ++i) {
        const auto code = static_cast<std::int8_t>(unpacked.codes.words[i / 4] >> i % 4 * 8);
        values[i] = fmaf(unpacked.scale[i / 16], code, unpacked.offset[i / 16]);
      }
    }
  });
}

}  // namespace headway::cuda
