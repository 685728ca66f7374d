#pragma once

// How heads get from a cache into a tile of halves. Kernels are compiled twice: for f16 alone and, with `AnyFormat`,
// for whatever format each cache has. Codes are copied straight to where their values belong. Once they have arrived,
// the thread that asked for them widens them in place, which takes no further memory and no barrier.

#include "cuda/attention/head_tiles.cuh"

namespace headway::cuda::attention {

/// While a piece's room in a tile holds its codes, they lie at its start, and from this value on the scales of the
/// aligned two groups that the piece lies in.
inline constexpr int kPieceScales = ops::kCachePiece / 2;

/// Calls `visit(row, column)` for this thread's share of `Rows` heads that kCopyLanes threads take `Width` at a time.
template <int Rows, int Size, int Width, class Visit>
__device__ __forceinline__ void for_own_share(Visit visit) {
  constexpr int kStride = kCopyLanes<Size> * Width;
  static_assert(Rows * Size % kStride == 0);
  const unsigned first = threadIdx.x % kCopyLanes<Size> * Width;
#pragma unroll
  for (int i = 0; i < Rows * Size; i += kStride) {
    // Written so that the row is a constant wherever a stride lies within one.
    visit(i / Size + (kStride > Size ? first / Size : 0), i % Size + first % Size);
  }
}

/// kCopyLanes neighbouring threads start to copy the `Rows` heads at `offset`.
template <int Rows, int Size, bool AnyFormat, class Heads>
__device__ __forceinline__ void request_heads(Heads to, const ops::Cache& cache, size_t offset, Present present) {
  if (!AnyFormat || !cache.is_quantised()) return copy_heads<Rows, Size>(to, cache.words_at(offset), present);
  const std::uint8_t* codes = cache.codes_at(offset);
  const ops::Half* scales = cache.scales + offset / ops::kCacheGroup;
  for_own_share<Rows, Size, ops::kCachePiece>([&](unsigned row, unsigned column) {
    ops::Half* piece = value_at(to, row, column);
    const unsigned value = row * Size + column;
    const bool has = present.has(static_cast<int>(row));
    if (cache.format == quant::Format::q8_0) {
      copy_async(piece, codes + value, has);
    } else {
      copy_few_async<8>(piece, codes + value / 2, has);
    }
    copy_few_async<4>(value_at(to, row, column + kPieceScales), scales + value / (2 * ops::kCacheGroup) * 2, has);
  });
}

/// Eight codes of a byte each. A byte under 0x64 is the half 1024 + byte, so only the product is rounded.
__device__ __forceinline__ uint4 widen_codes(std::uint32_t first, std::uint32_t second, __half2 bias, __half2 scale) {
  const auto pair = [&](std::uint32_t bytes, unsigned selector) {
    return as_word(__hmul2(__hsub2(as_halves(__byte_perm(bytes, 0x64646464U, selector)), bias), scale));
  };
  return {pair(first, 0x4140), pair(first, 0x4342), pair(second, 0x4140), pair(second, 0x4342)};
}

/// Two bfloats as halves, held within their range.
__device__ __forceinline__ std::uint32_t narrow_bfloats(std::uint32_t word) {
  const __half2 largest = as_halves(0x7bff7bffU);
  const __half2 pair = __floats2half2_rn(__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000U));
  return as_word(__hmax2(__hmin2(pair, largest), __hneg2(largest)));
}

/// Turns this thread's share of what `request_heads` has brought into halves.
template <int Rows, int Size, class Heads>
__device__ __forceinline__ void widen_heads(Heads heads, const ops::Cache& cache) {
  if (cache.format == quant::Format::bf16) {
    for_own_share<Rows, Size, 8>([&](unsigned row, unsigned column) {  // as copy_heads shares them out
      auto* place = reinterpret_cast<uint4*>(value_at(heads, row, column));
      const uint4 words = *place;
      *place = {narrow_bfloats(words.x), narrow_bfloats(words.y), narrow_bfloats(words.z), narrow_bfloats(words.w)};
    });
  }
  if (!cache.is_quantised()) return;
  const __half2 bias = as_halves((0x6400U + cache.zero()) * 0x10001U);
  for_own_share<Rows, Size, ops::kCachePiece>([&](unsigned row, unsigned column) {
    ops::Half* first = value_at(heads, row, column);
    ops::Half* second = value_at(heads, row, column + kPieceScales);
    const __half2 scale = __half2half2(__ushort_as_half(second[column / ops::kCacheGroup % 2]));
    uint4 codes = *reinterpret_cast<uint4*>(first);
    if (cache.format == quant::Format::q4_0) {
      constexpr std::uint32_t kLow = 0x0f0f0f0f;
      codes = {codes.x & kLow, codes.y & kLow, codes.x >> 4 & kLow, codes.y >> 4 & kLow};
    }
    *reinterpret_cast<uint4*>(first) = widen_codes(codes.x, codes.y, bias, scale);
    *reinterpret_cast<uint4*>(second) = widen_codes(codes.z, codes.w, bias, scale);
  });
}

}  // namespace headway::cuda::attention
