#pragma once

#include <array>
#include <cstdint>

#include "quant/codebooks.h"

namespace headway::cpu::simd {

/// The codebooks as two tables of bytes, one for each half of an entry. A byte names the levels of four values in two
/// bits each, or of two values in four bits each, lowest first.
extern const std::array<std::array<std::uint8_t, quant::kCodebookEntries>, 2> kEntryPlanes;

}  // namespace headway::cpu::simd
