#pragma once

// Products of rounded rows with matrices of any formats, on tensor cores.

#include <span>

#include "cuda/prefill/rounding.cuh"
#include "cuda/quads.cuh"

namespace headway::cuda::prefill {

/// A matrix, and where its product goes: to `floats` or else to `halves`.
struct Target {
  ops::ExpertMatrices weights;
  float* floats = nullptr;   // [rows][pitch]
  __half* halves = nullptr;  // [rows][pitch], yet to be multiplied by the input's scales; pitch is a multiple of 4
  int pitch = 0;
};

/// Consecutive rows of a product that use the same expert.
struct alignas(16) Run {
  int expert;  // or its place, if the op has those
  int first;
  int count;
};

/// Rows sorted by expert. Products read these lists early, so the kernel just ahead of one must not write them.
struct Grouping {
  const Run* runs = nullptr;  // some may be empty
  int run_count = 0;
  int longest_run = 0;           // from longest_run_for
  const int* sources = nullptr;  // the input row for each row of the product; null if they are the same
};

inline constexpr int kShortestTile = 32;

/// The limit on runs that suits experts with `typical_rows` rows each. It is at least kShortestTile.
int longest_run_for(int typical_rows);

/// Each takes up to ops::kMaxProjections targets.
void multiply(Launcher& launcher, const RoundedRows& input, std::span<const Target> targets);
void multiply(Launcher& launcher, const RoundedRows& input, std::span<const Target> targets, const Grouping& grouping);

/// A product whose terms were summed in several parts, for its reader to add up.
struct Parts {
  const float* values = nullptr;  // [count][rows][pitch]
  int count = 0;
  int rows = 0;
  int pitch = 0;

  [[nodiscard]] __device__ __forceinline__ float4 sum(int row, int column) const {
    float4 total{};
#pragma unroll 4
    for (int part = 0; part < count; ++part) {
      total = times_plus(quad_at(values + (static_cast<size_t>(part) * rows + row) * pitch + column), 1, total);
    }
    return total;
  }
};

/// Multiplies into scratch, in as many parts as fill the card. The matrices' outputs lie side by side, each from a
/// multiple of 4.
Parts multiply_in_parts(Launcher& launcher, const RoundedRows& input, std::span<const ops::Matrix> matrices);

}  // namespace headway::cuda::prefill
