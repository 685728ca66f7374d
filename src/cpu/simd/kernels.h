#pragma once

// The inner loops, compiled once for each instruction set. Every set gives the same bits: sums run over a fixed number
// of lanes whatever the width of a register, and multiply-adds are fused everywhere.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/simd/layouts.h"
#include "cpu/simd/query_tile.h"
#include "ops/ops.h"

namespace headway::cpu::simd {

/// Some rows of a matrix times some rows of input: out[input row · out_stride + weight row].
struct Patch {
  ops::Matrix weights;
  int rows = 0;  // of input, at least one
  float* out = nullptr;
  size_t out_stride = 0;
  const std::byte* next = nullptr;  // the weights that this thread will probably read after these, if any
};

/// The rows of a float matrix that are multiplied together. Those of a block matrix divide kTile.
inline constexpr int kFloatColumns = 4;

/// The value columns of a DeltaNet head that are updated together. Their state is [kDeltaHead][kDeltaColumns].
inline constexpr int kDeltaColumns = 32;

/// One position of the delta rule, on kDeltaColumns columns.
struct DeltaInput {
  const float* query = nullptr;  // [kDeltaHead]
  const float* key = nullptr;    // [kDeltaHead]
  const float* value = nullptr;  // [kDeltaColumns]
  float decay = 0;
  float beta = 0;
};

/// The rows that a convolution reads, oldest first.
using Taps = std::array<const float*, ops::kConvTaps>;

/// Unless a comment says otherwise, `out` may be one of the inputs and nothing needs aligning.
struct Kernels {
  const char* name;

  float (*dot)(const float* a, const float* b, int count);
  /// out = values · factor
  void (*scale)(const float* values, float factor, int count, float* out);
  /// out = values · factor ⊙ weights
  void (*weigh)(const float* values, float factor, const float* weights, int count, float* out);
  /// out += values · factor
  void (*add_scaled)(const float* values, float factor, int count, float* out);
  /// out = values ⊙ activation(gates)
  void (*gate)(const float* values, const float* gates, ops::Activation activation, int count, float* out);
  /// out = cap · tanh(values / cap)
  void (*soft_cap)(const float* values, float cap, int count, float* out);
  /// out = silu(Σ_j weights[channel][j] · taps[j][channel]), for a multiple of kTile channels
  void (*convolve)(const Taps& taps, const float* weights, int count, float* out);
  /// `count` is a multiple of kTile.
  void (*to_halves)(const float* values, int count, ops::Half* out);
  /// Σ exp(values − top), in which a NaN counts as −∞.
  float (*sum_exp)(const float* values, float top, int count);
  /// The first index from `begin` on whose value is above `floor`, or `end`.
  int (*find_above)(const float* values, int begin, int end, float floor);

  /// Rounds a row of `groups` groups to int8.
  void (*quantize)(const float* values, int groups, InputGroup* out);
  /// For a float matrix. `input` is [rows][weights.cols].
  void (*multiply_floats)(const Patch& patch, const float* input);
  /// For a block matrix, with the bits of a GPU's decode. `input` is [rows][groups].
  void (*multiply_blocks)(const Patch& patch, const InputGroup* input);

  void (*attend)(const QueryTile& tile);

  /// S ← decay · S + key · updateᵀ
  void (*delta_replay)(float* state, const float* key, const float* update, float decay);
  /// Works out the update, applies it as delta_replay does, and reads the new state with the query.
  void (*delta_step)(float* state, const DeltaInput& input, float* update, float* out);
};

/// The sets for this processor's widest registers that it can run, slowest first. They differ in `multiply_blocks`
/// alone.
std::span<const Kernels> usable_kernels();

inline const Kernels& kernels() { return usable_kernels().back(); }

}  // namespace headway::cpu::simd
