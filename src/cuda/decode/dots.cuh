// The arithmetic of a decode product: each thread of a warp unpacks one unit and multiplies it by the block's input
// rows.
//
// The order of a sum is part of the result: ops/sum_order.h states it, and cpu/simd/group_product-inl.h repeats each
// rounding of `BlockUnit`.
#pragma once

#include "cuda/decode/slots.cuh"
#include "cuda/lanes.cuh"

namespace headway::cuda::decode {

/// What a whole warp needs to know of a piece: which code it takes, how many units make a part, and which of the first
/// four input rows it skips.
struct Kind {
  unsigned bits;

  __device__ __forceinline__ static Kind of(const Cut& cut, unsigned skipped_rows) {
    return {static_cast<unsigned>(cut.format) | cut.unit_groups << 7 | cut.fold_log2 << 10 | skipped_rows << 12};
  }
  [[nodiscard]] __device__ __forceinline__ quant::Format format() const {
    return static_cast<quant::Format>(bits & 127);
  }
  [[nodiscard]] __device__ __forceinline__ int unit_groups() const { return bits >> 7 & 7; }
  [[nodiscard]] __device__ __forceinline__ unsigned fold_log2() const { return bits >> 10 & 3; }
  [[nodiscard]] __device__ __forceinline__ unsigned skipped_rows() const { return bits >> 12; }
};

/// A thread's unit. Past the end of a side it works on whatever is there, and stores nothing.
struct Task {
  unsigned weights;  // where its side lies in the block's memory
  unsigned unit;     // within the side
  unsigned column;   // within the row
  unsigned input;
};

template <class Block, int Groups>
class BlockUnit {
 public:
  __device__ __forceinline__ BlockUnit(const Layout& layout, const Task& task) {
    // Masking tells the compiler how the units are aligned, so that it can use wide loads and fixed shifts.
    constexpr unsigned kBytes = Block::kBytes * (Groups > Block::kGroups ? Groups / Block::kGroups : 1);
    constexpr unsigned kAlignment = (kBytes | 16) & -(kBytes | 16);
    constexpr unsigned kUnitsInBlock = Block::kGroups > Groups ? Block::kGroups / Groups : 1;
    const unsigned offset = (task.weights + task.unit / kUnitsInBlock * kBytes) & -kAlignment;
    const Lanes::Place block(block_memory(offset), offset);
    const Lanes lanes{block_memory<std::uint32_t>(layout.codebooks), layout.copies,
                      Block::kHasCodebook ? thread_number() & (layout.copies - 1) : 0};
    unsigned first = task.unit % kUnitsInBlock * Groups;
    // So that the groups' offsets become constants, and Q5_K needs no local memory.
    if constexpr (Block::kHasCodebook || Block::kFormat == quant::Format::q5_k) first = hidden(first);
#pragma unroll
    for (unsigned group = 0; group < Groups; ++group) {
      groups_[group] = quant::unpack_in_block<Block>(block + group / Block::kGroups * Block::kBytes,
                                                     first + group % Block::kGroups, lanes);
    }
    const unsigned input = task.input + task.column * Groups;
    chunk_ = layout.chunks + chunk_offset(input / 2);
    odd_ = Groups == 1 ? input % 2 : 0;
  }

  /// The product with the input row whose sheet lies `sheet` bytes after the first.
  [[nodiscard]] __device__ __forceinline__ float times(unsigned sheet) const {
    float sum = 0;
#pragma unroll
    for (unsigned group = 0; group < Groups; ++group) {
      const quant::Group<Lanes>& w = groups_[group];
      const unsigned at = chunk_ + sheet + group / 2 * kChunkBytes;
      const unsigned side = group % 2 + odd_;
      const auto dot = [&](int half, int total) {
        const int4 x = *block_memory<int4>(at + side * 32 + half * 16);
        const auto step = [&](int word, int codes, int to) {
          return __dp4a(int(w.codes.words[half * 4 + word]), codes, to);
        };
        return step(3, x.w, step(2, x.z, step(1, x.y, step(0, x.x, total))));
      };
      const float4 both = *block_memory<float4>(at + 64);
      const float scale = side == 0 ? both.x : both.z;
      if constexpr (Block::kHasTwoScales) {
        sum = fmaf(w.scale[0] * scale, static_cast<float>(dot(0, 0)), sum);
        sum = fmaf(w.scale[1] * scale, static_cast<float>(dot(1, 0)), sum);
      } else {
        sum = fmaf(w.scale[0] * scale, static_cast<float>(dot(1, dot(0, 0))), sum);
      }
      if constexpr (Block::kHasOffset) sum = fmaf(w.offset[0], side == 0 ? both.y : both.w, sum);
      if constexpr (Block::kHasOffset && Block::kHasTwoScales) {
        // Only the sum of the whole group is at hand, so the second half makes up the difference.
        const int4 x = *block_memory<int4>(at + side * 32 + 16);
        const auto add = [](int codes, int to) { return __dp4a(codes, 0x01010101, to); };
        const int total = add(x.w, add(x.z, add(x.y, add(x.x, 0))));
        sum = fmaf((w.offset[1] - w.offset[0]) * scale, static_cast<float>(total), sum);
      }
    }
    return sum;
  }

 private:
  quant::Group<Lanes> groups_[Groups];
  unsigned chunk_;
  unsigned odd_;
};

/// One group of floats.
template <class Block>
class FloatUnit {
 public:
  __device__ __forceinline__ FloatUnit(const Layout& layout, const Task& task) {
    struct alignas(16) Stored {
      std::uint32_t words[2 * Block::kBytes];
    };
    const unsigned input = task.input + task.column;
#pragma unroll
    for (unsigned turn = 0; turn < 4; ++turn) {
      const Stored octet = block_memory<Stored>(task.weights)[task.unit * 4 + octet_in_turn(input, turn)];
#pragma unroll
      for (unsigned i = 0; i < 8; ++i) values_[turn * 8 + i] = float_in<Block>(octet.words, i);
    }
    const bool has_wrapped = layout.repeated != 0 && task.column < task.unit % kServedUnits;
    input_ = layout.floats + (input + (has_wrapped ? layout.width / unsigned{quant::kGroup} : 0)) * kFloatGroupBytes;
  }

  [[nodiscard]] __device__ __forceinline__ float times(unsigned sheet) const {
    float4 sums{};
#pragma unroll
    for (unsigned quad = 0; quad < 8; ++quad) {
      const float4 x = block_memory<float4>(input_ + sheet)[quad];
      const float* w = values_ + 4 * quad;
      sums = {fmaf(w[0], x.x, sums.x), fmaf(w[1], x.y, sums.y), fmaf(w[2], x.z, sums.z), fmaf(w[3], x.w, sums.w)};
    }
    return (sums.x + sums.y) + (sums.z + sums.w);
  }

 private:
  float values_[quant::kGroup];
  unsigned input_;
};

/// Multiplies the piece whose two `sides` are described there by the sheets whose bits `rows` has.
template <class Unit>
__device__ __forceinline__ void multiply_piece(const Layout& layout, const Side* sides, unsigned fold_log2,
                                               unsigned rows) {
  // This lane's unit, above the address of its side, since there is no register for a second number.
  const unsigned lane = thread_number() % kWarp;
  unsigned place = hidden(lane / 2 << 16 | static_cast<unsigned>(__cvta_generic_to_shared(sides + lane % 2)));
  bool has_more = false;
#pragma unroll 1
  do {
    const auto [weights, first, end, parts, shape] =
        *static_cast<const Side*>(__cvta_shared_to_generic(place & 0xffff));
    const unsigned unit = place >> 16;
    const int number = first + unit;
    const Unit own(layout,
                   {weights, unit, number - __umulhi(2 * number, shape.reciprocal) * shape.row_units, shape.input});

    const bool stores = number < end && number >> fold_log2 << fold_log2 == number;
    const unsigned part = parts + (number >> fold_log2) * 4;
    place += kSideUnits << 16;
    has_more = __any_sync(kWholeWarp, number + kSideUnits < end);
    unsigned left = rows;
#pragma unroll 1
    do {
      const unsigned row = 31 - __clz(left);
      left -= 1U << row;
      const unsigned sheet = row * layout.sheet_bytes;
      float sum = own.times(sheet);
#pragma unroll
      for (int level = 0; level < ops::kMaxFoldLog2; ++level) {
        const float other = __shfl_xor_sync(kWholeWarp, sum, 2 << level);
        if (level < fold_log2) sum += other;
      }
      if (stores) *block_memory<float>(part + sheet) = sum;
    } while (left != 0);
  } while (has_more);
}

/// Calls `work.operator()<Unit>()` with the unit for that kind of piece.
template <class Work>
__device__ __forceinline__ void with_unit(Kind kind, Work work) {
  quant::with_format(kind.format(), [&]<class Block>(Block) {
    if constexpr (Block::kIsFloat) {
      work.template operator()<FloatUnit<Block>>();
    } else {
      ops::with_unit_groups<Block>(kind.unit_groups(),
                                   [&]<int Groups> { work.template operator()<BlockUnit<Block, Groups>>(); });
    }
  });
}

}  // namespace headway::cuda::decode
