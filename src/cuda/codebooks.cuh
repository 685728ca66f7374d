#pragma once

// Products read their codebooks from shared memory. A warp's 32 scattered reads take a few turns of the banks there,
// but a turn for each line in the L1 cache, which is also small and cold.

#include "cuda/codebook_span.h"
#include "cuda/codebook_words.h"

namespace headway::cuda {

struct alignas(16) CodebookWords {
  std::uint32_t words[quant::kCodebookEntries];
};

static __device__ const CodebookWords kCodebooks = [] {
  CodebookWords all{};
  const auto words = codebook_words();
  for (int i = 0; i < quant::kCodebookEntries; ++i) all.words[i] = words[i];
  return all;
}();

/// The block copies a span to `to`, and must synchronise before it reads there. This need not wait for any kernel.
template <int Threads>
__device__ __forceinline__ void copy_codebooks(const CodebookSpan& span, uint4* to) {
  if (__builtin_expect(span.bytes == 0, true)) return;
  const uint4* from = reinterpret_cast<const uint4*>(kCodebooks.words) + span.first / sizeof(uint4);
#pragma unroll 1
  for (unsigned i = threadIdx.x; i * 16 < span.bytes; i += Threads) to[i] = from[i];
}

/// The same with `copies` of each entry side by side: 1, or a power of two from 4 on.
template <int Threads>
__device__ __forceinline__ void copy_codebooks(const CodebookSpan& span, uint4* to, unsigned copies) {
  if (copies == 1) return copy_codebooks<Threads>(span, to);
  const std::uint32_t* from = kCodebooks.words + span.first / sizeof(std::uint32_t);
  const unsigned shift = __ffs(copies / 4) - 1;
  const unsigned count = span.bytes * copies / sizeof(uint4);
  constexpr int kBatch = 8;  // loads that overlap
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < count; first += kBatch * Threads) {
    std::uint32_t entries[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) entries[i] = from[min(first + i * Threads, count - 1) >> shift];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * Threads < count) to[first + i * Threads] = {entries[i], entries[i], entries[i], entries[i]};
    }
  }
}

}  // namespace headway::cuda
