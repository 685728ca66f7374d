#pragma once

#include <cstddef>
#include <cstdint>

#include "base/portable.h"
#include "cpu/caches.h"

namespace headway::cpu::simd {

/// Brings memory into the L2 cache a little at a time. Done in between arithmetic, that keeps the memory busy all the
/// time, where a burst would stall the thread. It is harmless to run past the end of an allocation.
class Prefetcher {
 public:
  /// It first touches each page of the `bytes` to come and a few more. A page that the TLB lacks stalls the thread, but
  /// several stall it little longer than one.
  Prefetcher(const std::byte* start, size_t bytes) : next_(start) {
    const auto address = reinterpret_cast<std::uintptr_t>(start);
    const size_t reach = round_up<size_t>(address + bytes, kPagesAtOnce * kPage) - address;
    for (size_t at = 0; at < reach; at += kPage) fetch(at);
  }

  void advance(size_t bytes) {
    for (size_t at = 0; at < bytes; at += kCacheLine) fetch(at);
    next_ += bytes;
  }

  /// The same without a loop.
  template <size_t Bytes>
  void advance() {
#pragma GCC unroll 9
    for (size_t at = 0; at < Bytes; at += kCacheLine) fetch(at);
    next_ += Bytes;
  }

 private:
  static constexpr size_t kPage = 4096;
  static constexpr size_t kPagesAtOnce = 8;

  void fetch(size_t at) const { __builtin_prefetch(next_ + at, 0, 2); }

  const std::byte* next_;
};

}  // namespace headway::cpu::simd
