#pragma once

// The ops with state that sums up a sequence, and so cannot be cut back.

#include "ops/operands.h"

namespace headway::ops {

inline constexpr int kDeltaHead = 128;
inline constexpr int kConvTaps = 4;

/// Gated DeltaNet, up to but not including its output norm and gate.
///   c = silu(Σ_j conv[channel][j] · qkv[t − 3 + j]) = q | k | v
///   k ← k / sqrt(Σk² + 1e-6),  q ← q / sqrt(Σq² + 1e-6) / sqrt(128)       for each key head
///   a = exp(decay ⊙ softplus(alpha + alpha_bias)),  β = σ(beta)
///   for value head h, with key head h mod key_heads:  S ← a S;  u = β (v − Sᵀk);  S ← S + k uᵀ;  out = Sᵀq
///
/// `state` holds S as of position part.committed, and reads as zero when that is 0. A decode pass applies the logged
/// updates up to part.acknowledged and stores S; it applies those up to part.position without storing; then it computes
/// its own rows and only logs them. So taking back a row costs nothing, and the bits do not depend on when a row is
/// committed. A prefill pass applies the log up to part.position and stores S as of its own end.
struct DeltaNet {
  const float* qkv = nullptr;         // [rows][channels()]
  const float* alpha = nullptr;       // [rows][value_heads]
  const float* beta = nullptr;        // [rows][value_heads]
  const float* conv = nullptr;        // [channels()][kConvTaps]
  const float* decay = nullptr;       // [value_heads], negative
  const float* alpha_bias = nullptr;  // [value_heads]
  int key_heads = 0;
  int value_heads = 0;
  History history;         // of qkv
  float* state = nullptr;  // [sequences][state_size()], in the backend's own order
  float* log = nullptr;    // [sequences][kLogRows][log_width()]: k, u and a of position p in row p mod kLogRows
  float* out = nullptr;    // [rows][value_heads][kDeltaHead]

  [[nodiscard]] HEADWAY_PORTABLE int channels() const { return (2 * key_heads + value_heads) * kDeltaHead; }
  [[nodiscard]] HEADWAY_PORTABLE int log_width() const {
    return (key_heads + value_heads) * kDeltaHead + round_up(value_heads, 4);
  }
  [[nodiscard]] HEADWAY_PORTABLE int state_size() const { return value_heads * kDeltaHead * kDeltaHead; }
};

/// Adds the PLE rows' contribution to the residual R. The norms take each stream on its own. The width is a multiple of
/// 128 up to kMaxNormedWidth, and the history's reach is at most 32.
///   d_s = key_norm(key)_s · query_norm(R)_s / sqrt(width)
///   V_s = σ(sign(d_s) · sqrt(max(|d_s|, 1e-6))) · value
///   C = conv_norm(V)
///   R += V + silu(Σ_j conv[channel][j] · C[t − (3 − j) · dilation])
struct InjectPle {
  const float* key = nullptr;    // [rows][streams][width]
  const float* value = nullptr;  // [rows][width]
  Norm key_norm;
  Norm query_norm;
  Norm conv_norm;
  const float* conv = nullptr;  // [streams × width][kConvTaps]
  int dilation = 0;
  History history;    // of C
  Residual residual;  // has no weights
};

}  // namespace headway::ops
