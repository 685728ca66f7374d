#pragma once

// The arithmetic of a decode product: one warp multiplies one piece of a matrix by the block's input rows.
//
// The order of a sum is part of the result. A row's groups are dealt round-robin to its 8 or 32 lanes, each lane adds
// its own in turn, and the lanes are added by a butterfly from the widest distance down.

#include "cuda/decode/input_tile.cuh"
#include "cuda/lanes.cuh"

namespace headway::cuda::decode {

/// A piece that is in a slot or on its way there.
struct alignas(16) Piece {
  std::uint16_t skip;  // bytes before the first weight
  std::uint16_t rows;
  std::uint16_t row_bytes;
  std::uint16_t groups;  // in a row
  std::uint16_t input;   // the input's first group
  std::uint16_t sums;    // the first row's sum; each row has one
  std::uint8_t lanes_log2;
  quant::Format format;
};

template <class Block, int Rows>
__device__ __forceinline__ void add_group(const std::uint8_t* row, int group, const InputTile& tile, int input,
                                          float (&sums)[Rows]) {
  const quant::Group<Lanes> weights = quant::unpack<Block, Lanes>(row, group);
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    int dots[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 x = tile.codes(r, half)[input + group];
      const std::uint32_t* w = weights.codes.words + half * 4;
      const auto dot = [](int a, int b, int sum) { return __dp4a(a, b, sum); };
      dots[half] = dot(w[3], x.w, dot(w[2], x.z, dot(w[1], x.y, dot(w[0], x.x, 0))));
    }
    const float2 scale = tile.scales(r)[input + group];
    if constexpr (Block::kHasTwoScales) {
      sums[r] = fmaf(weights.scale[0] * scale.x, static_cast<float>(dots[0]), sums[r]);
      sums[r] = fmaf(weights.scale[1] * scale.x, static_cast<float>(dots[1]), sums[r]);
    } else {
      sums[r] = fmaf(weights.scale[0] * scale.x, static_cast<float>(dots[0] + dots[1]), sums[r]);
    }
    if constexpr (Block::kHasOffset) sums[r] = fmaf(weights.offset, scale.y, sums[r]);
  }
}

/// For float formats, lanes are dealt four values at a time.
template <class Block, int Rows>
__device__ __forceinline__ void add_quad(const std::uint8_t* row, int quad, const InputTile& tile, int input,
                                         float (&sums)[Rows]) {
  struct alignas(4 * Block::kBytes) Quad {
    std::uint8_t bytes[4 * Block::kBytes];
  };
  const Quad w = reinterpret_cast<const Quad*>(row)[quad];
#pragma unroll
  for (int r = 0; r < Rows; ++r) {
    const float4 x = tile.floats(r)[input * 8 + quad];
    sums[r] += fmaf(float_at<Block>(w.bytes, 0), x.x, float_at<Block>(w.bytes, 1) * x.y) +
               fmaf(float_at<Block>(w.bytes, 2), x.z, float_at<Block>(w.bytes, 3) * x.w);
  }
}

template <class Block, int Rows>
__device__ __forceinline__ void multiply_piece(const Piece& piece, const std::uint8_t* weights, const InputTile& tile,
                                               float* results) {
  constexpr int kUnroll = Rows == 1 ? 2 : 1;
  const int lanes = 1 << piece.lanes_log2;
  const int lane = threadIdx.x & (lanes - 1);
  const int own_row = threadIdx.x % kWarp >> piece.lanes_log2;
#pragma unroll 1
  for (int first = 0; first < piece.rows; first += kWarp >> piece.lanes_log2) {
    const int row = min(first + own_row, piece.rows - 1);
    const std::uint8_t* at = weights + row * piece.row_bytes;
    float sums[Rows] = {};
    if constexpr (Block::kIsFloat) {
#pragma unroll kUnroll
      for (int quad = lane; quad < piece.groups * 8; quad += lanes) add_quad<Block>(at, quad, tile, piece.input, sums);
    } else {
#pragma unroll 1
      for (int group = lane; group < piece.groups; group += lanes) add_group<Block>(at, group, tile, piece.input, sums);
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const float sum = lanes == kWarp ? warp_sum(sums[r]) : warp_sum<8>(sums[r]);
      if (lane == 0 && row == first + own_row) results[(piece.sums + row) * Rows + r] = sum;
    }
  }
}

}  // namespace headway::cuda::decode
