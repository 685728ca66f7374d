#pragma once

// How a warp's weights get from the file's format to tensor-core operands.
//
// A sum does not depend on which column stands where, as long as both sides agree. So lane (g, t) unpacks the whole of
// group t, in matrix rows 4g to 4g + 3, and uses the values where they land: nothing goes back to shared memory.

#include <algorithm>
#include <numeric>

#include "cuda/codebook_span.h"
#include "cuda/lanes.cuh"
#include "cuda/prefill/rounding.cuh"
#include "cuda/tensor_core.cuh"

namespace headway::cuda::prefill {

inline constexpr int kChunk = sizeof(uint4);  // the bytes of one copy
inline constexpr int kStepGroups = kStepColumns / quant::kGroup;
inline constexpr int kLaneOutputs = 4;  // an output is a row of the matrix
inline constexpr int kWarpOutputs = 8 * kLaneOutputs;

/// A lane's weights for one step: for each of its outputs, a group as pairs of halves.
using StepWeights = std::uint32_t[kLaneOutputs][quant::kGroup / 2];

/// Where a chunk of a row of floats lies in shared memory, so that a step's groups fall in different banks.
__device__ __forceinline__ unsigned staggered(unsigned chunk) { return chunk ^ (chunk / 8 * 2); }

/// How much of each matrix row lies in shared memory at once: a step, or a block if that is longer.
struct Staging {
  int row_bytes = 0;
  int steps = 0;  // a power of two
  int bytes = 0;
  int slack = 0;  // copies are aligned, so this many bytes may precede the ones that are wanted
  bool floats = false;
  int chunks = 0;  // that hold a row's bytes and slack
  CodebookSpan codebooks;

  Staging() = default;
  explicit Staging(const ops::ExpertMatrices& weights) : row_bytes(static_cast<int>(weights.first.row_bytes())) {
    const quant::Format format = weights.first.format;
    steps = std::max(quant::block_values(format) / kStepColumns, 1);
    bytes = static_cast<int>(quant::bytes_for(format, steps * kStepColumns));
    slack = kChunk - std::gcd(std::gcd(kChunk, static_cast<int>(weights.stride % kChunk)), std::gcd(bytes, row_bytes));
    floats = quant::is_float(format);
    chunks = ceil_div(bytes + slack, kChunk);
    codebooks.cover(format);
  }

  /// The chunks from one lane's rows to the next one's. An odd number spreads them over the banks.
  [[nodiscard]] HEADWAY_PORTABLE int lane_pitch() const { return kLaneOutputs * chunks + 1; }
  [[nodiscard]] HEADWAY_PORTABLE int warp_chunks() const { return kWarpOutputs / kLaneOutputs * lane_pitch(); }
};

/// If `row < rows`, starts to copy a chunk from `first + index * pitch` to the shared address `to`. As one statement it
/// takes half the instructions that the compiler makes of a conditional copy_async.
__device__ __forceinline__ void copy_row_chunk(int row, int rows, unsigned to, const void* first, unsigned index,
                                               unsigned pitch) {
  asm volatile(
      "{ .reg .pred wanted; .reg .u64 from;\n"
      "  setp.lt.s32 wanted, %0, %1;\n"
      "  mad.wide.u32 from, %4, %5, %3;\n"
      "  @wanted cp.async.cg.shared.global [%2], [from], 16; }" ::"r"(row),
      "r"(rows), "r"(to), "l"(first), "r"(index), "r"(pitch)
      : "memory");
}

template <class Block>
__device__ __forceinline__ void floats_to_halves(const uint4* row, unsigned group, std::uint32_t* pairs) {
  constexpr int kGroupChunks = quant::kGroup * Block::kBytes / kChunk;
#pragma unroll
  for (int chunk = 0; chunk < kGroupChunks; ++chunk) {
    const uint4 loaded = row[staggered(group * kGroupChunks) ^ chunk];
    const std::uint32_t words[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (Block::kFormat == quant::Format::f16) {
        // Without some arithmetic the compiler keeps the load's order of registers, and all formats pay for moves.
        *pairs++ = as_word(__hadd2(as_halves(words[i]), as_halves(0)));
      } else if constexpr (Block::kFormat == quant::Format::bf16) {
        *pairs++ = pack_halves(__uint_as_float(words[i] << 16), __uint_as_float(words[i] & 0xffff0000));
      } else if (i % 2 == 1) {
        *pairs++ = pack_halves(__uint_as_float(words[i - 1]), __uint_as_float(words[i]));
      }
    }
  }
}

template <class Block>
__device__ __forceinline__ void codes_to_halves(const quant::Group<Lanes>& group, std::uint32_t* pairs) {
  // A byte under the high byte 0x64 is the half 1024 + byte, which is much quicker than a conversion.
  constexpr std::uint32_t kHighBytes = 0x64646464;
  const __half2 bias = as_halves(Block::kIsSigned ? 0x64806480 : 0x64006400);
#pragma unroll
  for (int i = 0; i < quant::kGroup / 2; ++i) {
    const std::uint32_t codes = group.codes.words[i / 2] ^ (Block::kIsSigned ? 0x80808080 : 0);
    const __half2 code = __hsub2(as_halves(__byte_perm(kHighBytes, codes, i % 2 == 0 ? 0x0504 : 0x0706)), bias);
    pairs[i] = as_word(__hfma2(code, __float2half2_rn(group.scale[i / 8]), __float2half2_rn(group.offset[i / 8])));
  }
}

/// One warp's rows of a matrix. They pass through a single buffer, which refills while the registers are multiplied.
class WeightStream {
 public:
  /// `outputs` rows begin at `rows`. What is unpacked for a row past those is arbitrary.
  __device__ __forceinline__ WeightStream(const ops::Matrix& matrix, const Staging& staging, const std::byte* rows,
                                          int outputs, uint4* buffer)
      : matrix_(matrix),
        staging_(staging),
        rows_(reinterpret_cast<std::uintptr_t>(rows)),
        outputs_(outputs),
        buffer_(buffer) {}

  /// Starts to copy what `step` needs, unless it came with the step before.
  __device__ __forceinline__ void fetch(int step) const {
    if ((step & (staging_.steps - 1)) != 0) return;
    __syncwarp();
    constexpr int kRowLanes = kWarp / kLaneOutputs;
    const int own = threadIdx.x % kWarp / kRowLanes;
    const int start = stage_start(step);
    const int bytes = min(staging_.bytes, staging_.row_bytes - start) + staging_.slack;
#pragma unroll 1
    for (int chunk = threadIdx.x % kRowLanes; chunk * kChunk < bytes; chunk += kRowLanes) {
      const unsigned to =
          shared_address(buffer_ + own * staging_.chunks + (staging_.floats ? staggered(chunk) : chunk));
      // Rows that are eight apart are aligned alike.
#pragma unroll
      for (int first = 0; first < 8; first += kLaneOutputs) {
        const unsigned offset = (first + own) * staging_.row_bytes + start + chunk * kChunk;
        const auto* from = reinterpret_cast<const void*>((rows_ + offset) / kChunk * kChunk);
#pragma unroll
        for (int row = 0; row < kWarpOutputs; row += 8) {
          const unsigned further = (first + row) / kLaneOutputs * kChunk * staging_.lane_pitch();
          copy_row_chunk(first + row, outputs_ - own, to + further, from, row, staging_.row_bytes);
        }
      }
    }
  }

  /// The format is chosen here, at run time, so that one kernel serves all formats, and several in one launch.
  /// `codebooks` is where the staging's span of them lies.
  __device__ __forceinline__ void unpack(int step, const uint4* codebooks, StepWeights& weights) const {
    const unsigned lane = threadIdx.x % kWarp;
    // Past the last column the inputs are zeros, so any finite weights will do.
    const unsigned group = min(step * kStepGroups + lane % kStepGroups, matrix_.cols / quant::kGroup - 1);
    const unsigned first_row = lane / kStepGroups * kLaneOutputs;
    const unsigned address = static_cast<unsigned>(rows_) + first_row * staging_.row_bytes + stage_start(step);
    const uint4* staged = buffer_ + lane / kStepGroups * staging_.lane_pitch();

    quant::with_format(matrix_.format, [&]<class Block>(Block) {
#pragma unroll
      for (int i = 0; i < kLaneOutputs; ++i) {
        if constexpr (Block::kIsFloat) {
          floats_to_halves<Block>(staged + i * staging_.chunks, group % kStepGroups, weights[i]);
        } else {
          const auto* row = reinterpret_cast<const std::uint8_t*>(staged + i * staging_.chunks);
          if constexpr (Block::kBytes % kChunk != 0) row += (address + i * staging_.row_bytes) % kChunk;
          constexpr unsigned kStageGroups = Block::kGroups > kStepGroups ? Block::kGroups : kStepGroups;
          Lanes lanes;
          if constexpr (Block::kHasCodebook) {
            lanes.codebooks = reinterpret_cast<const std::uint32_t*>(codebooks) - Block::Book::kFirst;
          }
          codes_to_halves<Block>(quant::unpack<Block>(row, group % kStageGroups, lanes), weights[i]);
        }
      }
    });
  }

 private:
  /// Where in a row the bytes staged for `step` begin.
  [[nodiscard]] __device__ __forceinline__ int stage_start(int step) const {
    return (step >> (__ffs(staging_.steps) - 1)) * staging_.bytes;
  }

  const ops::Matrix& matrix_;
  const Staging& staging_;
  std::uintptr_t rows_;
  int outputs_;
  uint4* buffer_;
};

}  // namespace headway::cuda::prefill
