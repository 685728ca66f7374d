#pragma once

#include <hwy/base.h>

#include <cstddef>
#include <span>

namespace headway::cpu {

inline constexpr size_t kCacheLine = 64;

/// Moves what this core holds of `bytes` to the cache that all cores share, from which a GPU reads twice as fast. It is
/// only a hint: it never faults, and processors that lack the instruction take it for a no-op.
inline void demote([[maybe_unused]] std::span<const std::byte> bytes) {
#if HWY_ARCH_X86
  for (size_t at = 0; at < bytes.size(); at += kCacheLine) asm volatile("cldemote %0" : : "m"(bytes[at]));
#endif
}

}  // namespace headway::cpu
