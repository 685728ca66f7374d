#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "quant/format.h"

namespace headway::quant {

/// Fills `out`, a whole number of blocks, with valid random blocks whose values have a mean of zero and a root mean
/// square of about `rms`. Every code occurs, and scales differ from block to block. The seed fixes the bytes.
/// The values of a float format are uniform, so they stay within √3 times `rms`.
/// A block's scale is a half-precision number, so Q6_K and IQ4_XS need an `rms` of 1e-4 or more, and the others 1e-5.
void fill_random(Format format, std::span<std::byte> out, float rms, std::uint64_t seed);

}  // namespace headway::quant
