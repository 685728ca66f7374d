#pragma once

// The prologue of a decode product: its input, normed, gated and quantised on the way into shared memory. It runs while
// the weights are waiting, so every instruction here delays the step.

#include "cuda/decode/slots.cuh"
#include "cuda/octet.cuh"

namespace headway::cuda::decode {

/// A segment of one of a block's input rows. The warps take them in turn.
struct Segment {
  int row;
  int index;  // within the row

  [[nodiscard]] __device__ __forceinline__ int column() const { return index * kSegment + thread_number() % kWarp * 8; }

  /// The one that lies `count` further on, in rows of `width` values.
  [[nodiscard]] __device__ __forceinline__ Segment after(int count, int width) const {
    const int in_row = ceil_div<unsigned>(width, kSegment);
    Segment next{row, index + count};
#pragma unroll 1
    for (; next.index >= in_row; next.index -= in_row) ++next.row;
    return next;
  }
};

/// Adds up a head's four groups, which lie `Lanes` lanes apart.
template <int Lanes>
__device__ __forceinline__ float head_sum(float group) {
  static_assert(ops::kNormHead == 4 * quant::kGroup);
  const float two = group + __shfl_xor_sync(kWholeWarp, group, Lanes);
  return two + __shfl_xor_sync(kWholeWarp, two, 2 * Lanes);
}

class InputTile {
 public:
  __device__ __forceinline__ InputTile(const Layout& layout, int warp, int rows)
      : layout_(layout), warp_(warp), rows_(rows) {}

  /// Loads rows that lie `pitch` values apart. Unless they are `Early`, older than the previous kernel, it waits for
  /// that first; early ones are left to the warps that rank no experts. A norm over the whole row is left for `scale`,
  /// since rounding to int8 does not depend on it, and so no thread waits for another.
  template <bool Early = false>
  __device__ __forceinline__ void load(const ops::Input& input, int pitch) const {
    const ops::Norm& norm = input.norm;
    const bool by_head = norm.weight != nullptr && norm.group != input.width;
    const auto column = [&](Segment segment) { return min(segment.column(), input.width - 8); };
    const auto weights = [&](Segment segment) {
      return norm.weight + (by_head && norm.shared ? segment.column() % unsigned{ops::kNormHead} : column(segment));
    };

    constexpr int kSpared = Early ? kMaxRoutedRows : 0;
    if (warp_ < kSpared) return;
    const auto after = [&](Segment segment) { return segment.after(kWarps - kSpared, input.width); };
    const auto offset = [&](Segment segment) { return segment.row * pitch + column(segment); };
    Segment segment = Segment{0, 0}.after(warp_ - kSpared, input.width);
    Segment next = after(segment);
    const float* const first_values = input.values + offset(segment);
    const float* const first_gates = input.gate + offset(segment);
    const float* const second_values = input.values + offset(next);
    Octet factors = norm.weight != nullptr ? Octet::load(weights(segment)) : Octet::all(1);
    if constexpr (!Early) wait_until_due();
    if (segment.row >= rows_) return;

    // Values are asked for two segments ahead, and gates and weights one.
    Octet values = Octet::load<Early>(first_values);
    Octet gates = input.gate != nullptr ? Octet::load<Early>(first_gates) : Octet{};
    Octet next_values = next.row < rows_ ? Octet::load<Early>(second_values) : Octet{};
#pragma unroll 1
    while (segment.row < rows_) {
      float squares = 0;
      if (norm.weight != nullptr) squares = values.group_squares();
      Octet x = values * factors;
      if (input.gate != nullptr) x = x * gates.activated(input.activation);
      Segment later = next;
      if (next.row < rows_) {
        values = next_values;
        later = after(next);
        if (later.row < rows_) next_values = Octet::load<Early>(input.values + offset(later));
        if (input.gate != nullptr) gates = Octet::load<Early>(input.gate + offset(next));
        if (norm.weight != nullptr && !(by_head && norm.shared)) factors = Octet::load(weights(next));
      }

      float scale = 1;
      if (norm.weight != nullptr) {
        static_assert(kSegment == 2 * ops::kNormHead);
        const float head = head_sum<4>(segment.column() < input.width ? squares : 0);
        if (by_head) {
          scale = inverse_rms(head, ops::kNormHead, norm.epsilon);
        } else {
          const float both = head + __shfl_xor_sync(kWholeWarp, head, kWarp / 2);
          if (thread_number() % kWarp == 0) segment_squares(segment.row)[segment.index] = both;
        }
      }
      store(segment, x, scale);
      segment = next;
      next = later;
    }
  }

  /// The same for rows that the previous kernel has rounded. A thread takes a group.
  __device__ __forceinline__ void load(const RoundedGroup* groups, bool is_normed) const {
    const int in_row = layout_.width / unsigned{quant::kGroup};
    const int count = rows_ * in_row;
    const auto ask = [&](int number) { return groups[min(number, count - 1)]; };
    int number = thread_number();
    wait_until_due();
    RoundedGroup next = ask(number);
#pragma unroll 1
    for (; __any_sync(kWholeWarp, number < count); number += kThreads) {
      const RoundedGroup own = next;
      if (number + kThreads < count) next = ask(number + kThreads);
      float step = own.step;
      if (is_normed) step *= inverse_rms(head_sum<1>(own.squares), ops::kNormHead, layout_.epsilon);
      if (number >= count) continue;
      const int row = quotient(number, in_row);
      const unsigned group = number - row * in_row;
      const unsigned chunk = layout_.chunks + row * layout_.sheet_bytes + chunk_offset(group / 2);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto [low, high] = std::pair(own.codes[2 * half], own.codes[2 * half + 1]);
        block_memory<int4>(chunk)[group % 2 * 2 + half] = {low.x, low.y, high.x, high.y};
      }
      block_memory<float2>(chunk + 64)[group % 2] = {step, step * own.sum};
    }
  }

  /// One warp works out each row's `scale`, once the block has loaded the rows and synchronised.
  __device__ __forceinline__ void find_scales() const {
    const int row = thread_number() % kWarp;
    if (row >= rows_) return;
    notes().scales[row] = 1;
    if (layout_.squares == 0) return;
    float sum = 0;
#pragma unroll 2
    for (int index = 0; index * kSegment < layout_.width; ++index) sum += segment_squares(row)[index];
    notes().scales[row] = inverse_rms(sum, layout_.width, layout_.epsilon);
  }

  /// What products with row `row` must still be multiplied by.
  [[nodiscard]] __device__ __forceinline__ static float scale(int row) { return notes().scales[row]; }

  /// A whole warp stores `scale` times `x`. Values past the row's end are dropped.
  __device__ __forceinline__ void store(Segment segment, const Octet& x, float scale = 1) const {
    const unsigned at = segment.column();
    const unsigned sheet = segment.row * layout_.sheet_bytes;
    const bool inside = at < layout_.width;
    if (layout_.floats != 0 && inside) {
      const unsigned group = at / quant::kGroup;
      const auto keep = [&](unsigned place) {
        block_memory<Octet>(layout_.floats + sheet + place * kFloatGroupBytes)[octet_in_turn(group, at / 8)] =
            x * Octet::all(scale);
      };
      keep(group);
      if (group < layout_.repeated) keep(group + layout_.width / unsigned{quant::kGroup});
    }
    if (layout_.chunks == 0) return;

    const auto [codes, step, sum] = RoundedOctet(x);
    if (!inside) return;
    const unsigned chunk = layout_.chunks + sheet + chunk_offset(at / 64);
    *block_memory<int2>(chunk + at % 64) = codes;
    if (at % 32 == 0) *block_memory<float2>(chunk + 64 + at % 64 / 4) = {step * scale, step * scale * sum};
  }

 private:
  [[nodiscard]] __device__ __forceinline__ float* segment_squares(int row) const {
    return block_memory<float>(layout_.squares + row * layout_.sheet_bytes);
  }

  const Layout& layout_;
  int warp_;
  int rows_;
};

/// The input from row `row` on.
__device__ __forceinline__ ops::Input from_row(ops::Input input, int row) {
  input.values += row * input.width;
  if (input.gate != nullptr) input.gate += row * input.width;
  return input;
}

}  // namespace headway::cuda::decode
