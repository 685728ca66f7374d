#pragma once

// How one GPU thread unpacks a group. This also compiles for the host, so that it can be tested without a card.

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

#include <cstdint>

#include "quant/blocks.h"
#include "quant/half.h"

namespace headway::cuda {

/// Byte i of the result is the one of eight that nibble i of `selector` names, or that byte's sign bit eight times if
/// the nibble's fourth bit is set. Unlike __byte_perm, this spends no instruction on clearing those bits.
HEADWAY_PORTABLE std::uint32_t permute(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
  std::uint32_t out = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(out) : "r"(low), "r"(high), "r"(selector));
#else
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const std::uint32_t byte = ((selector & 4) != 0 ? high : low) >> selector % 4 * 8 & 255;
    out |= ((selector & 8) != 0 ? byte / 128 * 255 : byte) << 8 * i;
  }
#endif
  return out;
}

/// The bits of `ones` where `mask` has ones, and elsewhere those of `zeros`. The compiler would take two steps.
HEADWAY_PORTABLE std::uint32_t blend(std::uint32_t mask, std::uint32_t ones, std::uint32_t zeros) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0xe2;" : "+r"(ones) : "r"(mask), "r"(zeros));
  return ones;
#else
  return (ones & mask) | (zeros & ~mask);
#endif
}

/// `word >> 16`, by the multiplier. Shifts, masks and permutations all share another unit, which limits unpacking.
HEADWAY_PORTABLE std::uint32_t high_half(std::uint32_t word) {
#ifdef __CUDA_ARCH__
  return __dp2a_lo(word, 0x0100U, 0U);
#else
  return word >> 16;
#endif
}

HEADWAY_PORTABLE std::uint32_t half_of(std::uint32_t word, int half) { return half == 0 ? word : high_half(word); }

/// The same number, of whose bits the compiler knows nothing. What it would do with that knowledge is sometimes slower.
HEADWAY_PORTABLE std::uint32_t hidden(std::uint32_t number) {
#ifdef __CUDA_ARCH__
  asm("" : "+r"(number));
#endif
  return number;
}

/// The same number, in a register for good. A permutation takes only one constant, and the compiler would load the
/// other again for each. Blocks have one dimension, so this adds 0.
HEADWAY_PORTABLE std::uint32_t held(std::uint32_t constant) {
#ifdef __CUDA_ARCH__
  std::uint32_t zero;
  asm("mov.u32 %0, %tid.z;" : "=r"(zero));
  constant += zero;
#endif
  return constant;
}

/// The `Lanes` of quant/group.h: 32 bytes in eight registers. A load that is only aligned to two bytes reads the whole
/// words around it.
struct Lanes {
  using Word = std::uint32_t;
  using Signed = int;
  using Real = float;

  /// A pointer, and a number with the same low bits. The compiler can tell what those are only for a number.
  struct Place {
    const std::uint8_t* bytes;
    unsigned low_bits;

    HEADWAY_PORTABLE Place(const std::uint8_t* bytes, unsigned low_bits) : bytes(bytes), low_bits(low_bits) {}
    // NOLINTNEXTLINE(google-explicit-constructor)
    HEADWAY_PORTABLE Place(const std::uint8_t* bytes) : Place(bytes, reinterpret_cast<std::uintptr_t>(bytes)) {}
    HEADWAY_PORTABLE Place operator+(unsigned count) const { return {bytes + count, low_bits + count}; }
  };

  struct Bytes {
    std::uint32_t words[8];
  };

  /// Where entry 0 of codebook_words.h lies, or would lie. Only the entries of the format in use need be there.
  const std::uint32_t* codebooks = nullptr;
  unsigned copies = 1;  // of each entry, side by side
  unsigned own_copy = 0;

  template <int Align>
  HEADWAY_PORTABLE static Bytes load(Place block, unsigned at) {
    Bytes out;
    read<Align, 8>(block, at, out.words);
    return out;
  }

  template <int Align>
  HEADWAY_PORTABLE static Bytes nibbles(Place block, unsigned at) {
    std::uint32_t packed[4];
    read<Align, 4>(block, at, packed);
    return each([&](int i) { return packed[i % 4] >> (i / 4 * 4) & 0x0f0f0f0f; });
  }

  template <int Align>
  HEADWAY_PORTABLE static Bytes levels(Place block, unsigned at, const quant::Levels& table) {
    std::uint32_t packed[4];
    read<Align, 4>(block, at, packed);
    constexpr std::uint32_t kMiddle = 128 * kEveryByte;
    Bytes out;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // A permutation chooses among eight bytes, and gives 0 for one below 128 if the nibble's fourth bit is set. So
      // each half of the table gives how far its levels, as bytes, lie from 128, and the multiplier adds the two up.
      const std::uint32_t flipped = packed[i] ^ 0x88888888;
      const auto look_up = [&](int half) {
        const std::uint32_t above =
            permute(held(table.words[0] - kMiddle), table.words[1] - kMiddle, half_of(packed[i], half));
        const std::uint32_t below =
            permute(held(kMiddle - table.words[2]), kMiddle - table.words[3], half_of(flipped, half));
        return below * held(~0U) + kMiddle + above;
      };
      const std::uint32_t low = look_up(0);
      const std::uint32_t high = look_up(1);
      out.words[i] = permute(low, high, 0x6420);
      out.words[4 + i] = permute(low, high, 0x7531);
    }
    return out;
  }

  template <int Align>
  HEADWAY_PORTABLE static Bytes pairs(Place block, unsigned at) {
    std::uint32_t packed[2];
    read<Align, 2>(block, at, packed);
    Bytes out;
    expand_pairs(packed[0], 0x03020100, 0x03020100, out.words);
    expand_pairs(packed[1], 0x03020100, 0x03020100, out.words + 4);
    return out;
  }

  HEADWAY_PORTABLE static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](int i) { return bytes.words[i] >> shift & mask * kEveryByte; });
  }

  HEADWAY_PORTABLE static Bytes spread(std::uint32_t bits) {
    return each([&](int i) { return (bits >> 4 * i & 15) * 0x00204081 & kEveryByte; });
  }

  template <int Shift>
  HEADWAY_PORTABLE static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](int i) { return high.words[i] * (1 << Shift) + low.words[i]; });
  }

  /// What the subtraction carries into the next byte falls among the low bits, which are then replaced.
  template <int Shift, int Centre>
  HEADWAY_PORTABLE static Bytes join_centred(const Bytes& bytes, unsigned shift, const Bytes& high) {
    return each([&](int i) {
      return blend(((1 << Shift) - 1) * kEveryByte, bytes.words[i] >> shift,
                   high.words[i] * (1 << Shift) + (256 - Centre) * kEveryByte);
    });
  }

  HEADWAY_PORTABLE static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](int i) { return (bytes.words[i] + (128 - n) * kEveryByte) ^ 128 * kEveryByte; });
  }

  HEADWAY_PORTABLE static Bytes plus(const Bytes& bytes, std::uint32_t amounts) {
    return each([&](int i) { return bytes.words[i] + permute(amounts, 0, i / 2 * 0x1111); });
  }

  template <class Book, class Indices>
  [[nodiscard]] HEADWAY_PORTABLE Bytes entries(const Indices& indices) const {
    static_assert(Book::kWidth == 8);
    return each([&](int i) { return permute(held(Book::kLevels), 0, half_of(entry<Book>(indices, i / 2), i % 2)); });
  }

  /// A sign becomes the third bit of a selector's nibble, which turns a permutation to its second word: the negatives.
  template <class Book, class Indices>
  [[nodiscard]] HEADWAY_PORTABLE Bytes entries(const Indices& indices, std::uint32_t signs) const {
    constexpr std::uint32_t kThirdBits = 0x44400400;
    std::uint32_t selectors[4];
    if constexpr (Book::kWidth == 8) {
      expand_pairs(signs, kThirdBits, kThirdBits, selectors);
      return each([&](int i) {
        const std::uint32_t selector = selectors[i / 2] | entry<Book>(indices, i / 2);
        return permute(held(Book::kLevels), negated(Book::kLevels), half_of(selector, i % 2));
      });
    } else {
      expand_pairs(signs, kThirdBits | 0x10101010, kThirdBits | 0x32323232, selectors);
      return each([&](int i) {
        const std::uint32_t sizes = entry<Book>(indices, i);
        return permute(sizes, negated(sizes), half_of(selectors[i / 2], i % 2));
      });
    }
  }

  template <int Align>
  HEADWAY_PORTABLE static std::uint32_t word(Place block, unsigned at) {
    std::uint32_t out[1];
    read<Align, 1>(block, at, out);
    return out[0];
  }

  HEADWAY_PORTABLE static std::uint32_t byte(Place at) { return *at.bytes; }

  HEADWAY_PORTABLE static std::uint32_t pair(Place at) { return *reinterpret_cast<const std::uint16_t*>(at.bytes); }

  HEADWAY_PORTABLE static float signed_byte(Place at) { return *reinterpret_cast<const std::int8_t*>(at.bytes); }

  HEADWAY_PORTABLE static float to_float(std::uint32_t bits) {
#ifdef __CUDA_ARCH__
    return __half2float(__ushort_as_half(bits));
#else
    return quant::half_to_float(bits);
#endif
  }

  HEADWAY_PORTABLE static float half(Place at) { return to_float(pair(at)); }

 private:
  static constexpr std::uint32_t kEveryByte = 0x01010101;

  template <class Book, class Indices>
  [[nodiscard]] HEADWAY_PORTABLE std::uint32_t entry(const Indices& indices, int number) const {
    const unsigned first = Book::kFirst * copies + own_copy;
#ifdef __CUDA_ARCH__
    // One instruction picks the index from its word and makes it an offset.
    const unsigned offset =
        __dp2a_lo(indices.words[Indices::word_of(number)], 4 * copies << 8 * Indices::half_of(number), 4 * first);
    return *reinterpret_cast<const std::uint32_t*>(reinterpret_cast<const char*>(codebooks) + offset);
#else
    return codebooks[first + indices[number] * copies];
#endif
  }

  /// Each byte negated, up to the first that is zero.
  HEADWAY_PORTABLE static std::uint32_t negated(std::uint32_t bytes) { return 0x01010100 - bytes; }

  /// Byte i of the four words at `out` becomes the byte of `even` or `odd`, as i is, that pair i of `bits` names.
  HEADWAY_PORTABLE static void expand_pairs(std::uint32_t bits, std::uint32_t even, std::uint32_t odd,
                                            std::uint32_t* out) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const std::uint32_t evens = permute(held(even), 0, half_of(bits & 0x33333333, half));
      const std::uint32_t odds = permute(held(odd), 0, half_of(bits >> 2 & 0x33333333, half));
      out[2 * half] = permute(evens, odds, 0x5140);
      out[2 * half + 1] = permute(evens, odds, 0x7362);
    }
  }

  template <class Function>
  HEADWAY_PORTABLE static Bytes each(Function word_at) {
    Bytes out;
#pragma unroll
    for (int i = 0; i < 8; ++i) out.words[i] = word_at(i);
    return out;
  }

  template <int Align, int Count>
  HEADWAY_PORTABLE static void read(Place block, unsigned at, std::uint32_t* out) {
    if constexpr (Align >= 4) {
      struct alignas(Align) Words {
        std::uint32_t words[Count];
      };
      const Words loaded = *reinterpret_cast<const Words*>(block.bytes + at);
#pragma unroll
      for (int i = 0; i < Count; ++i) out[i] = loaded.words[i];
    } else {
      // Starting from the block, all its reads share one address and one shift, and load each word once.
      const unsigned odd = block.low_bits & 2;
      const auto* words = reinterpret_cast<const std::uint32_t*>(block.bytes - odd + at - at % 4);
      const unsigned shift = (odd + at % 4) * 8;
#pragma unroll
      for (int i = 0; i < Count; ++i) out[i] = (std::uint64_t{words[i + 1]} << 32 | words[i]) >> shift;
    }
  }
};

}  // namespace headway::cuda
