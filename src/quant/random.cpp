#include "quant/random.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "quant/encode.h"
#include "quant/half.h"

namespace headway::quant {
namespace {

/// Any bytes make a valid block once its half-precision fields are finite. This says where those are.
struct Scaling {
  int scale_at = 0;
  float rms = 0;           // of the values of random bytes, at a scale of 1
  float offset_ratio = 0;  // of a second field after the scale, which centres the values; without one, signs vary
};

Scaling scaling_of(Format format) {
  switch (format) {
    case Format::q4_0: return {.rms = 4.64F};
    case Format::q5_0: return {.rms = 9.25F};
    case Format::q5_1: return {.rms = 9.23F, .offset_ratio = -15.5F};
    case Format::q4_k: return {.rms = 258.3F, .offset_ratio = 7.5F};
    case Format::q5_k: return {.rms = 527.1F, .offset_ratio = 15.5F};
    case Format::q6_k: return {.scale_at = 208, .rms = 1365.7F};
    case Format::iq4_nl: return {.rms = 67.5F};
    case Format::iq4_xs: return {.rms = 1247.0F};
    case Format::q4_1: return {.rms = 4.61F, .offset_ratio = -7.5F};
    case Format::q2_0: return {.rms = 1.225F};
    case Format::q2_k: return {.scale_at = 80, .rms = 13.88F, .offset_ratio = 1.5F};
    case Format::q3_k: return {.scale_at = 108, .rms = 43.3F};
    case Format::iq3_s: return {.rms = 140.1F};
    case Format::iq3_xxs: return {.rms = 142.0F};
    case Format::iq2_s: return {.rms = 56.4F};
    case Format::iq2_xs: return {.rms = 56.0F};
    case Format::iq2_xxs: return {.rms = 53.3F};
    case Format::iq1_m: return {.scale_at = 49, .rms = 7.21F};
    case Format::iq1_s: return {.rms = 7.2F};
    default: return {.rms = 73.9F};
  }
}

/// Uniform in [-1, 1). The standard distributions differ between libraries, and a seed must fix the bytes.
float uniform(std::mt19937_64& random) { return static_cast<float>(random() >> 40) * 0x1p-23F - 1; }

void fill_floats(Format format, std::span<std::byte> out, float rms, std::mt19937_64& random) {
  std::array<float, 256> values{};
  const size_t size = block_bytes(format);
  while (out.size() >= size) {
    const auto some = std::span(values).first(std::min(values.size(), out.size() / size));
    for (float& value : some) value = uniform(random) * std::numbers::sqrt3_v<float> * rms;
    encode(format, some, out.data());
    out = out.subspan(some.size() * size);
  }
}

/// IQ1_M keeps its scale in the high nibbles of every second byte.
void scatter_nibbles(std::uint16_t half, std::byte* first) {
  for (int i = 0; i < 4; ++i)
    first[2 * i] = (first[2 * i] & std::byte{15}) | static_cast<std::byte>(half >> 4 * i << 4);
}

void fill_blocks(Format format, std::span<std::byte> out, float rms, std::mt19937_64& random) {
  for (size_t at = 0; at < out.size(); at += sizeof(std::uint64_t)) {
    const std::uint64_t bits = random();
    std::memcpy(&out[at], &bits, std::min(sizeof bits, out.size() - at));
  }
  const Scaling scaling = scaling_of(format);
  const size_t size = block_bytes(format);
  for (size_t at = 0; at + size <= out.size(); at += size) {
    const float draw = uniform(random);
    const float scale = rms / scaling.rms * (0.75F + std::fabs(draw) / 2);
    const bool has_offset = scaling.offset_ratio != 0;
    const std::array fields{float_to_half(has_offset ? scale : std::copysign(scale, draw)),
                            float_to_half(scale * scaling.offset_ratio)};
    if (format == Format::iq1_m) {
      scatter_nibbles(fields[0], &out[at + scaling.scale_at]);
    } else {
      std::memcpy(&out[at + scaling.scale_at], fields.data(), has_offset ? sizeof fields : sizeof fields[0]);
    }
  }
}

}  // namespace

void fill_random(Format format, std::span<std::byte> out, float rms, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  if (is_float(format)) {
    fill_floats(format, out, rms, random);
  } else {
    fill_blocks(format, out, rms, random);
  }
}

}  // namespace headway::quant
