#pragma once

// How heads lie in shared memory, and how those of 16-bit numbers get there.

#include "cuda/warp_group.cuh"

namespace headway::cuda::attention {

/// A head in shared memory. The padding puts eight consecutive ones in different banks.
template <int Size>
struct alignas(16) TileRow {
  ops::Half values[Size + 8];
};

/// Heads as warp groups want them, from some head of their tile on.
template <int Keys, int Size>
struct SwizzledHeads {
  warp_group::Tile<Keys, Size>& tile;
  unsigned first;
};

template <int Size>
__device__ __forceinline__ ops::Half* value_at(TileRow<Size>* heads, unsigned head, unsigned column) {
  return heads[head].values + column;
}
template <int Keys, int Size>
__device__ __forceinline__ ops::Half* value_at(SwizzledHeads<Keys, Size> heads, unsigned head, unsigned column) {
  return heads.tile.at(heads.first + head, column);
}

template <int Size>
__device__ __forceinline__ TileRow<Size>* heads_from(TileRow<Size>* heads, unsigned first) {
  return heads + first;
}
template <int Keys, int Size>
__device__ __forceinline__ SwizzledHeads<Keys, Size> heads_from(warp_group::Tile<Keys, Size>& tile, unsigned first) {
  return {tile, first};
}

/// A head too wide for one warp's registers is cut into slices of columns, and a product is the sum over the slices.
template <int Size>
inline constexpr int kSlices = ceil_div(Size, 256);

template <int Size>
inline constexpr int kSliceWidth = Size / kSlices<Size>;

/// The neighbouring threads that copy a head together.
template <int Size>
inline constexpr int kCopyLanes = 8 * kSlices<Size>;

/// The heads from `first` up to `end` are read, and the others become zeros: they may hold NaN, which a weight of 0
/// would not hide.
struct Present {
  int first = 0;
  int end = 0;

  __device__ __forceinline__ bool has(int head) const { return first <= head && head < end; }
  __device__ __forceinline__ Present counted_from(int head) const { return {first - head, end - head}; }
};

/// kCopyLanes neighbouring threads start to copy `Rows` heads.
template <int Rows, int Size, class Heads>
__device__ __forceinline__ void copy_heads(Heads to, const ops::Half* from, Present present) {
  const int first = static_cast<int>(threadIdx.x % kCopyLanes<Size>) * 8;
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
#pragma unroll
    for (int column = 0; column < Size; column += kCopyLanes<Size> * 8) {
      copy_async(value_at(to, row, first + column), from + first + row * Size + column, present.has(row));
    }
  }
}

/// The heads that this thread helps to copy, when a block of `Threads` copies `Rows`.
template <int Rows, int Threads, int Size>
struct TeamShare {
  static constexpr int kTeams = Threads / kCopyLanes<Size>;
  static constexpr int kRows = Rows / kTeams;
  static_assert(Rows % kTeams == 0);

  __device__ __forceinline__ static int first() { return static_cast<int>(threadIdx.x / kCopyLanes<Size>) * kRows; }
  /// Where they are read from, in values. At least one head of the tile is present.
  __device__ __forceinline__ static int source(Present present) { return min(first(), present.end - 1) * Size; }
};

/// A block of `Threads` starts to copy `Rows` heads.
template <int Rows, int Threads, int Size, class Tile>
__device__ __forceinline__ void copy_tile(Tile& to, const ops::Half* from, Present present) {
  using Share = TeamShare<Rows, Threads, Size>;
  copy_heads<Share::kRows, Size>(heads_from(to, Share::first()), from + Share::source(present),
                                 present.counted_from(Share::first()));
}

}  // namespace headway::cuda::attention
