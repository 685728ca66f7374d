#pragma once

// What the description of a block format is made of.
//
// A description unpacks one group of 32 consecutive values. It is written over a `Lanes` type, which holds 32 bytes in
// whatever way suits the machine: an array (plain_lanes.h), eight GPU registers, or eight SIMD registers with a row of
// the matrix in each lane. `Lanes` provides:
//
//   Bytes                          32 bytes
//   Word, Signed, Real             what act as uint32_t, int and float
//   Place                          what acts as a pointer to bytes
//   load<Align>(block, at)         the 32 bytes at block + at, which is aligned to Align
//   nibbles<Align>(block, at)      the low nibbles of the 16 bytes there, then their high nibbles
//   levels<Align>(block, at, of)   the level that each of those nibbles names
//   pairs<Align>(block, at)        byte i is pair i of the bits of the 8 bytes there
//   word<Align>(block, at)         the 32-bit word there
//   field(bytes, shift, mask)      (byte >> shift) & mask, where mask keeps no bit beyond the byte's own
//   spread(bits)                   byte i is bit i of a 32-bit word
//   join<Shift>(low, high)         low | high << Shift, for parts that fit a byte and do not overlap
//   join_centred<Shift, Centre>(bytes, shift, high)
//                                  the same less Centre, a multiple of 1 << Shift, where `low` is a field of `bytes`
//   minus(bytes, n)                byte - n, for bytes and n below 128
//   plus(bytes, amounts)           byte i + byte i / 8 of a 32-bit word, for sums below 256
//   byte(p), signed_byte(p)        the byte at p, as a Word or a Real
//   pair(p)                        the 16-bit word at p
//   half(p), to_float(bits)        the IEEE half-precision number at p, or with those bits
//   entries<Book>(indices)         the codebook's entries indices[0], indices[1] and so on, end to end
//   entries<Book>(indices, signs)  the same, with byte i negated if bit i of `signs` is set
//
// The last two are called on an object, which knows where the codebooks lie.

#include <cstdint>
#include <type_traits>

#include "base/portable.h"
#include "quant/format.h"

namespace headway::quant {

inline constexpr int kGroup = 32;

template <class Lanes>
using Word = typename Lanes::Word;
template <class Lanes>
using Real = typename Lanes::Real;
template <class Lanes>
using Place = typename Lanes::Place;

/// The number `word - centre`, which may be negative.
template <class Lanes>
HEADWAY_PORTABLE Real<Lanes> centred(const Word<Lanes>& word, int centre = 0) {
  return static_cast<Real<Lanes>>(static_cast<typename Lanes::Signed>(word) - centre);
}

/// Value i is `scale[i / 16] * int8(codes[i]) + offset[i / 16]`.
template <class Lanes>
struct Group {
  typename Lanes::Bytes codes;
  Real<Lanes> scale[2];
  Real<Lanes> offset[2];
};

/// A group whose halves are scaled alike.
template <class Lanes>
HEADWAY_PORTABLE Group<Lanes> scaled(const typename Lanes::Bytes& codes, Real<Lanes> scale, Real<Lanes> offset = {}) {
  return {codes, {scale, scale}, {offset, offset}};
}

/// Sixteen signed bytes, lowest first. The first eight are negative, and the others positive.
struct Levels {
  std::uint32_t words[4];
};

enum Trait : std::uint8_t {
  kSigned = 1,     // codes may be negative
  kOffset = 2,     // the offset may differ from zero
  kTwoScales = 4,  // the halves of a group may differ in scale, and in offset if there is one
};

/// The codes fit in `Bits` bits, with their sign if they have one.
template <Format F, int Values, int Size, int Traits, int Bits = 8, class UsedBook = void>
struct Layout {
  using Book = UsedBook;
  static constexpr Format kFormat = F;
  static constexpr int kValues = Values;
  static constexpr int kBytes = Size;
  static constexpr int kGroups = Values / kGroup;
  static constexpr int kCodeBits = Bits;
  static constexpr bool kIsFloat = Values == 1;
  static constexpr bool kIsSigned = (Traits & kSigned) != 0;
  static constexpr bool kHasOffset = (Traits & kOffset) != 0;
  static constexpr bool kHasTwoScales = (Traits & kTwoScales) != 0;
  static constexpr bool kHasCodebook = !std::is_void_v<Book>;
};

/// Unpacks group number `group` of one block.
template <class Block, class Lanes>
HEADWAY_PORTABLE Group<Lanes> unpack_in_block(Place<Lanes> block, unsigned group, const Lanes& lanes = {}) {
  if constexpr (Block::kHasCodebook) {
    return Block::unpack(block, group, Block::template choose<Lanes>(block, group), lanes);
  } else {
    return Block::template unpack<Lanes>(block, group);
  }
}

/// Unpacks group number `group` of the row at `row`.
template <class Block, class Lanes>
HEADWAY_PORTABLE Group<Lanes> unpack(Place<Lanes> row, unsigned group, const Lanes& lanes = {}) {
  return unpack_in_block<Block>(row + group / Block::kGroups * Block::kBytes, group % Block::kGroups, lanes);
}

}  // namespace headway::quant
