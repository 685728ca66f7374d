#pragma once

// What the pieces of ops/operands.h do to a row.

#include "cpu/simd/kernels.h"
#include "cpu/stages/stages.h"

namespace headway::cpu {

float sigmoid(float x);

/// `out` may be `values`.
void normalize(const ops::Norm& norm, const float* values, int width, float* out);

/// Returns a row of the input: in `room` if it has a norm or a gate, else where it lies.
const float* read_row(const ops::Input& input, int row, float* room);

void add_to_residual(const ops::Residual& residual, int row, const float* output);

/// A Rope at one position, for any number of heads.
class Rotation {
 public:
  Rotation(const ops::Rope& rope, int position, Scratch& scratch);

  /// out = rope(norm(head)), which may be in place.
  void apply(const ops::Norm& norm, const float* head, int size, float* out) const;

 private:
  ops::Rope rope_;
  float* cosines_;
  float* sines_;
};

/// The rows of a batch, and before them those that a History remembers.
class Window {
 public:
  Window(const ops::History& history, const float* rows, const Context& context);

  [[nodiscard]] const float* at(int position) const;

  /// What a causal convolution reads at `position`, from `channel` on.
  [[nodiscard]] simd::Taps taps(int position, int dilation, int channel) const;

  /// Stores the rows that later batches may need, which can overwrite what this window reads.
  void remember() const;

 private:
  ops::History history_;
  const float* rows_;
  int first_;
  int count_;
  bool is_final_;
  float* zeros_ = nullptr;
};

}  // namespace headway::cpu
