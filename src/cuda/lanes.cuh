#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "quant/blocks.h"

namespace headway::cuda {

/// The `Lanes` of quant/blocks.h for one GPU thread: 32 bytes in eight registers. A load that is only aligned to two
/// bytes reads the whole words around it.
struct Lanes {
  struct Bytes {
    std::uint32_t words[8];
  };

  template <int Align>
  __device__ __forceinline__ static Bytes load(const std::uint8_t* at) {
    Bytes out;
    read<Align, 8>(at, out.words);
    return out;
  }

  template <int Align>
  __device__ __forceinline__ static Bytes nibbles(const std::uint8_t* at) {
    std::uint32_t packed[4];
    read<Align, 4>(at, packed);
    return each([&](int i) { return packed[i % 4] >> (i / 4 * 4) & 0x0f0f0f0f; });
  }

  __device__ __forceinline__ static Bytes field(const Bytes& bytes, unsigned shift, unsigned mask) {
    return each([&](int i) { return bytes.words[i] >> shift & mask * kEveryByte; });
  }

  __device__ __forceinline__ static Bytes spread(std::uint32_t bits) {
    return each([&](int i) { return (bits >> 4 * i & 15) * 0x00204081 & kEveryByte; });
  }

  __device__ __forceinline__ static Bytes join(const Bytes& low, const Bytes& high) {
    return each([&](int i) { return high.words[i] * 16 + low.words[i]; });
  }

  __device__ __forceinline__ static Bytes minus(const Bytes& bytes, unsigned n) {
    return each([&](int i) { return (bytes.words[i] + (128 - n) * kEveryByte) ^ 128 * kEveryByte; });
  }

  __device__ __forceinline__ static Bytes lookup(const Bytes& bytes, const quant::Codebook& table) {
    return each([&](int i) {
      // A byte permutation chooses among eight bytes by nibble, so look in both halves and let the fourth bit decide.
      const std::uint32_t nibbles = __byte_perm(bytes.words[i] | bytes.words[i] >> 4, 0, 0x0020);
      const std::uint32_t low = __byte_perm(table.words[0], table.words[1], nibbles & 0x7777);
      const std::uint32_t high = __byte_perm(table.words[2], table.words[3], nibbles & 0x7777);
      return __byte_perm(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
    });
  }

  template <int Align>
  __device__ __forceinline__ static std::uint32_t word(const std::uint8_t* at) {
    std::uint32_t out[1];
    read<Align, 1>(at, out);
    return out[0];
  }

  __device__ __forceinline__ static float half(const std::uint8_t* at) {
    return __half2float(*reinterpret_cast<const __half*>(at));
  }

 private:
  static constexpr std::uint32_t kEveryByte = 0x01010101;

  template <class Function>
  __device__ __forceinline__ static Bytes each(Function word_at) {
    Bytes out;
#pragma unroll
    for (int i = 0; i < 8; ++i) out.words[i] = word_at(i);
    return out;
  }

  template <int Align, int Count>
  __device__ __forceinline__ static void read(const std::uint8_t* at, std::uint32_t* out) {
    if constexpr (Align >= 4) {
      struct alignas(Align) Words {
        std::uint32_t words[Count];
      };
      const Words loaded = *reinterpret_cast<const Words*>(at);
#pragma unroll
      for (int i = 0; i < Count; ++i) out[i] = loaded.words[i];
    } else {
      const unsigned odd = reinterpret_cast<std::uintptr_t>(at) & 2;
      const auto* words = reinterpret_cast<const std::uint32_t*>(at - odd);
#pragma unroll
      for (int i = 0; i < Count; ++i) out[i] = (std::uint64_t{words[i + 1]} << 32 | words[i]) >> odd * 8;
    }
  }
};

/// Value `index` of some words in a float format.
template <class Block>
__device__ __forceinline__ float float_in(const std::uint32_t* words, unsigned index) {
  if constexpr (Block::kFormat == quant::Format::f32) {
    return __uint_as_float(words[index]);
  } else if constexpr (Block::kFormat == quant::Format::f16) {
    return __half2float(__ushort_as_half(words[index / 2] >> index % 2 * 16));
  } else {
    return __uint_as_float(words[index / 2] >> index % 2 * 16 << 16);
  }
}

}  // namespace headway::cuda
