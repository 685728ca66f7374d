// Reading a band of a block matrix: as many rows as a register has lanes, which are unpacked side by side.

#if defined(HEADWAY_CPU_BAND_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADWAY_CPU_BAND_INL_H
#undef HEADWAY_CPU_BAND_INL_H
#else
#define HEADWAY_CPU_BAND_INL_H
#endif

#include <algorithm>
#include <cstring>
#include <new>

#include "cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace headway::cpu::simd::HWY_NAMESPACE {

/// The groups of each row that are transposed at a time: whole blocks of any format.
inline constexpr int kStretchGroups = 8;
inline constexpr size_t kMaxStretchBytes = kStretchGroups * quant::Q8_0::kBytes;
inline constexpr size_t kPieceBytes = 16;

/// The target for old processors is slow anyway, and not worth the code that makes the others fast.
inline constexpr bool kIsBaseline = !HWY_NATIVE_FMA;

/// Unrolling a stretch makes all its offsets constants.
inline constexpr int kUnrolledGroups = kIsBaseline ? 1 : kStretchGroups;

/// A register whose 128-bit parts lie `stride` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_pieces(D d, const std::uint8_t* first, size_t stride) {
  constexpr size_t kPieces = hn::MaxLanes(d) / kPieceBytes;
  if constexpr (kPieces == 1) {
    return hn::LoadU(d, first);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_pieces(half, first + kPieces / 2 * stride, stride), load_pieces(half, first, stride));
  }
}

/// Lane r of out[i] becomes word i of row r. It reads whole pieces.
inline HWY_NOINLINE void transpose(const std::uint8_t* first, size_t row_bytes, size_t bytes, Words* out) {
  const hn::Repartition<std::uint64_t, FloatTag> wide;
  for (const std::uint8_t* end = first + bytes; first < end; first += kPieceBytes, out += 4) {
    const auto rows = [&](int row)
                          HWY_ATTR { return Words(load_pieces(kBytes, first + row * row_bytes, 4 * row_bytes)).lanes; };
    const auto a = rows(0);
    const auto b = rows(1);
    const auto c = rows(2);
    const auto d = rows(3);
    const auto finish = [&](auto ab, auto cd, Words* two) HWY_ATTR {
      two[0] = hn::InterleaveLower(wide, hn::BitCast(wide, ab), hn::BitCast(wide, cd));
      two[1] = hn::InterleaveUpper(wide, hn::BitCast(wide, ab), hn::BitCast(wide, cd));
    };
    finish(hn::InterleaveLower(kWords, a, b), hn::InterleaveLower(kWords, c, d), out);
    finish(hn::InterleaveUpper(kWords, a, b), hn::InterleaveUpper(kWords, c, d), out + 2);
  }
}

/// The groups of a stretch that has been transposed.
template <class Block>
struct Stretch {
  HWY_INLINE explicit Stretch(const Words* words) : start{words, 0} {}

  HWY_INLINE quant::Group<Lanes> operator[](int place) const { return quant::unpack<Block, Lanes>(start, place); }

  Lanes::Place start;
};

/// All its indices are worked out first, so that no look-up waits for them.
template <class Block>
  requires(Block::kHasCodebook && kLooksUpByLane<typename Block::Book>)
struct Stretch<Block> {
  using Choice = decltype(Block::template choose<Lanes>({}, 0));

  HWY_INLINE explicit Stretch(const Words* words) : start{words, 0} {
#pragma GCC unroll kUnrolledGroups
    for (int place = 0; place < kStretchGroups; ++place) {
      // Made in place, since the compiler would copy it in pieces of eight bytes.
      new (chosen + place) Choice(Block::template choose<Lanes>(start, place));
    }
  }

  HWY_INLINE quant::Group<Lanes> operator[](int place) const {
    return Block::unpack(start, place, chosen[place], Lanes{});
  }

  Lanes::Place start;
  Choice chosen[kStretchGroups];
};

/// Up to kLanes rows of a matrix, from `first_row` on. It reads nothing outside the matrix.
class Band {
 public:
  Band(const ops::Matrix& matrix, size_t row_bytes, int first_row)
      : start_(reinterpret_cast<const std::uint8_t*>(matrix.data) + first_row * row_bytes),
        row_bytes_(row_bytes),
        rows_left_(matrix.rows - first_row) {}

  [[nodiscard]] int rows() const { return std::min(kLanes, rows_left_); }

  /// Calls visit(group's number, its place in a stretch, quant::Group) for the groups from `begin`, where a stretch
  /// starts, up to `end`.
  template <class Block, class Function>
  HWY_INLINE void each_group(int begin, int end, Function visit) const {
    constexpr size_t kStretchBytes = kStretchGroups / Block::kGroups * Block::kBytes;
    for (int first = begin; first < end; first += kStretchGroups) {
      const size_t at = first / kStretchGroups * kStretchBytes;
      Words words[round_up(kStretchBytes, kPieceBytes) / 4];
      read(at, std::min(kStretchBytes, row_bytes_ - at), words);
      const Stretch<Block> stretch(words);
#pragma GCC unroll kUnrolledGroups
      for (int place = 0; place < kStretchGroups; ++place) {
        if (Block::kGroups < kStretchGroups && first + place == end) return;
        visit(first + place, place, stretch[place]);
      }
    }
  }

 private:
  HWY_NOINLINE void read(size_t at, size_t bytes, Words* out) const {
    if ((kLanes - 1) * row_bytes_ + at + round_up(bytes, kPieceBytes) <= rows_left_ * row_bytes_) {
      return transpose(start_ + at, row_bytes_, bytes, out);
    }
    std::uint8_t copy[kLanes][kMaxStretchBytes];
    for (int row = 0; row < kLanes; ++row) {
      std::memcpy(copy[row], start_ + std::min(row, rows() - 1) * row_bytes_ + at, bytes);
    }
    transpose(copy[0], kMaxStretchBytes, bytes, out);
  }

  const std::uint8_t* start_;
  size_t row_bytes_;
  int rows_left_;
};

}  // namespace headway::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
