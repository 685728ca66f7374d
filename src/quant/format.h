#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace headway::quant {

/// How a tensor's values are stored. The numbers are GGUF's type ids.
enum class Format : std::uint8_t {
  f32 = 0,
  f16 = 1,
  q4_0 = 2,
  q4_1 = 3,
  q5_0 = 6,
  q5_1 = 7,
  q8_0 = 8,
  q2_k = 10,
  q3_k = 11,
  q4_k = 12,
  q5_k = 13,
  q6_k = 14,
  iq2_xxs = 16,
  iq2_xs = 17,
  iq3_xxs = 18,
  iq1_s = 19,
  iq4_nl = 20,
  iq3_s = 21,
  iq2_s = 22,
  iq4_xs = 23,
  iq1_m = 29,
  bf16 = 30,
  q2_0 = 42,
};

/// Every format that we can compute with.
std::span<const Format> all_formats();
std::optional<Format> format_from_id(std::uint32_t id);

/// The usual name of a GGUF type id, such as "Q4_K", whether or not we support it.
std::string type_name(std::uint32_t id);
inline std::string name(Format format) { return type_name(static_cast<std::uint32_t>(format)); }

struct BlockSize {
  int values = 0;
  int bytes = 0;
};

/// The block size of a GGUF type id that we know of, whether or not we support it.
std::optional<BlockSize> block_size(std::uint32_t id);

constexpr bool is_float(Format format) {
  return format == Format::f32 || format == Format::f16 || format == Format::bf16;
}

/// Values and bytes in one block. A float format has one value a block.
int block_values(Format format);
int block_bytes(Format format);

/// Bytes that hold `values` values, a whole number of blocks.
inline size_t bytes_for(Format format, size_t values) { return values / block_values(format) * block_bytes(format); }

/// Decodes `out.size()` values, a whole number of blocks.
void decode(Format format, const std::byte* data, std::span<float> out);

}  // namespace headway::quant
