#pragma once

// The arithmetic of a decode product: one warp multiplies one piece of a matrix by the block's input rows.
//
// The order of a sum is part of the result: ops/sum_order.h states it, and cpu/simd/multiply_units-inl.h repeats each
// rounding of `add_unit`.

#include "cuda/decode/slots.cuh"
#include "cuda/lanes.cuh"

namespace headway::cuda::decode {

/// A piece that is in a slot or on its way there.
struct alignas(16) Piece {
  unsigned weights;  // in the block's memory
  unsigned first;    // its first unit's number within the run
  unsigned units;
  unsigned row_units;
  unsigned reciprocal;
  unsigned input;  // the input's group that a row starts at
  unsigned parts;  // the run's first part
  std::uint8_t fold_log2;
  quant::Format format;
  bool lone_groups;
};

/// Adds a unit of a block format. `input`, the group of the input that it starts at, is a multiple of `Groups`.
template <class Block, int Groups, int Rows>
__device__ __forceinline__ void add_unit(const Layout& layout, unsigned weights, unsigned unit, unsigned input,
                                         float (&sums)[Rows]) {
  // Masking tells the compiler how the units are aligned, so that it can use wide loads and fixed shifts.
  constexpr unsigned kBytes = Block::kBytes * (Groups > Block::kGroups ? Groups : 1);
  constexpr unsigned kAlignment = (kBytes | 16) & -(kBytes | 16);
  constexpr unsigned kUnitsInBlock = Block::kGroups > Groups ? Block::kGroups / Groups : 1;
  const std::uint8_t* block = block_memory((weights + unit / kUnitsInBlock * kBytes) & -kAlignment);
  const unsigned chunk = layout.chunks + chunk_offset(input / 2);
  const unsigned odd = Groups == 1 ? input % 2 : 0;
  const Lanes lanes{block_memory<std::uint32_t>(layout.codebooks)};
#pragma unroll
  for (unsigned group = 0; group < Groups; ++group) {
    const quant::Group<Lanes> w = quant::unpack<Block>(block, unit % kUnitsInBlock * Groups + group, lanes);
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const unsigned at = chunk + row * layout.chunk_bytes + group / 2 * kChunkBytes;
      const unsigned side = group % 2 + odd;
      const auto dot = [&](int half, int sum) {
        const int4 x = *block_memory<int4>(at + side * 32 + half * 16);
        const auto step = [&](int word, int codes, int to) {
          return __dp4a(int(w.codes.words[half * 4 + word]), codes, to);
        };
        return step(3, x.w, step(2, x.z, step(1, x.y, step(0, x.x, sum))));
      };
      const float4 both = *block_memory<float4>(at + 64);
      const float scale = side == 0 ? both.x : both.z;
      if constexpr (Block::kHasTwoScales) {
        sums[row] = fmaf(w.scale[0] * scale, static_cast<float>(dot(0, 0)), sums[row]);
        sums[row] = fmaf(w.scale[1] * scale, static_cast<float>(dot(1, 0)), sums[row]);
      } else {
        sums[row] = fmaf(w.scale[0] * scale, static_cast<float>(dot(1, dot(0, 0))), sums[row]);
      }
      if constexpr (Block::kHasOffset) sums[row] = fmaf(w.offset[0], side == 0 ? both.y : both.w, sums[row]);
      if constexpr (Block::kHasOffset && Block::kHasTwoScales) {
        // Only the sum of the whole group is at hand, so the second half makes up the difference.
        const int4 x = *block_memory<int4>(at + side * 32 + 16);
        const auto add = [](int codes, int to) { return __dp4a(codes, 0x01010101, to); };
        const int total = add(x.w, add(x.z, add(x.y, add(x.x, 0))));
        sums[row] = fmaf((w.offset[1] - w.offset[0]) * scale, static_cast<float>(total), sums[row]);
      }
    }
  }
}

/// Adds 32 floats, four at a time. Each group starts at another four, so that neighbouring threads use other banks.
template <class Block, int Rows>
__device__ __forceinline__ void add_floats(const Layout& layout, unsigned weights, unsigned unit, unsigned input,
                                           float (&sums)[Rows]) {
  struct alignas(4 * Block::kBytes) Quad {
    std::uint32_t words[Block::kBytes];
  };
#pragma unroll
  for (unsigned turn = 0; turn < 8; ++turn) {
    const unsigned quad = turn ^ input % 8;
    const Quad w = block_memory<Quad>(weights)[unit * 8 + quad];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const float4 x = block_memory<float4>(layout.floats + row * layout.width * 4)[input * 8 + quad];
      const auto step = [&](int i, float value, float to) { return fmaf(float_in<Block>(w.words, i), value, to); };
      sums[row] += step(3, x.w, step(2, x.z, step(1, x.y, step(0, x.x, 0))));
    }
  }
}

template <class Block, int Groups, int Rows>
__device__ __forceinline__ void multiply_units(const Layout& layout, const Piece& piece) {
  const unsigned lane = threadIdx.x % kWarp;
#pragma unroll 1
  for (unsigned first = 0; first < piece.units; first += kWarp) {
    const unsigned unit = min(first + lane, piece.units - 1);
    const unsigned number = piece.first + unit;
    const unsigned input = piece.input + (number - __umulhi(2 * number, piece.reciprocal) * piece.row_units) * Groups;
    float sums[Rows] = {};
    if constexpr (Block::kIsFloat) {
      add_floats<Block>(layout, piece.weights, unit, input, sums);
    } else {
      add_unit<Block, Groups>(layout, piece.weights, unit, input, sums);
    }
    const bool stores = unit == first + lane && (lane & ((1 << piece.fold_log2) - 1)) == 0;
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
#pragma unroll
      for (int level = 0; level < ops::kMaxFoldLog2; ++level) {
        const float other = __shfl_xor_sync(kWholeWarp, sums[row], 1 << level);
        if (level < piece.fold_log2) sums[row] += other;
      }
      if (stores)
        block_memory<float>(layout.parts)[(piece.parts + (number >> piece.fold_log2)) * Rows + row] = sums[row];
    }
  }
}

template <int Rows>
__device__ __forceinline__ void multiply_piece(const Layout& layout, const Piece& piece) {
  quant::with_format(piece.format, [&]<class Block>(Block) {
    if constexpr (Block::kGroups == 1) {
      if (piece.lone_groups) return multiply_units<Block, 1, Rows>(layout, piece);
    }
    multiply_units<Block, ops::kUnitGroups<Block>, Rows>(layout, piece);
  });
}

}  // namespace headway::cuda::decode
