#pragma once

// What each op computes. An op is a stage of the forward pass, and each backend fuses it as it sees fit.
//
// In decode, a row's result has the same bits however many rows share the step. In prefill it is the same from run to
// run. Neither depends on the number of threads or on where the weights lie. Row r is at position step.position + r.

#include <chrono>
#include <variant>
#include <vector>

#include "ops/operands.h"
#include "ops/step.h"

namespace headway::ops {

/// Copies from shared or device memory to the device. With a flag, it first waits for the flag to reach step.serial; if
/// the flag is aborted or `patience` runs out, it copies nothing and poisons the step. `bytes` is a multiple of 4.
struct Fetch {
  void* to = nullptr;
  const void* from = nullptr;
  size_t bytes = 0;
  const Flag* flag = nullptr;
  std::chrono::milliseconds patience{30'000};
};

/// Decodes `per_row` table rows for each row, side by side, and repeats the result `copies` times. Without indices, the
/// table's rows are taken in order.
struct Embed {
  Matrix table;
  const std::int32_t* indices = nullptr;  // [rows][per_row], aligned to 4 bytes
  int per_row = 1;
  int copies = 1;
  float* out = nullptr;  // [rows][copies][per_row][table.cols]
};

inline constexpr int kMaxProjections = 6;

struct Projection {
  Matrix weights;
  float* out = nullptr;  // [rows][weights.rows]
};

/// out = weights · input, for up to kMaxProjections matrices of any formats.
struct Project {
  Input input;
  std::vector<Projection> projections;
};

/// Adds weights · input to the residual.
struct ProjectAdd {
  Input input;
  Matrix weights;
  Residual residual;
};

/// Blends the n residual streams into a block's input (a hyper-connection). `width` is a multiple of 128 and of the
/// block size of `down` and `inject`.
///   U = norm(residual)                              each stream on its own
///   g = σ(up · silu(down · U / n))
///   out = Σ_s g_s ⊙ U_s / n
///   stream_weights = 2 σ(inject · U / n)            only if `inject` has data
struct Mix {
  const float* residual = nullptr;  // [rows][streams][width]
  int streams = 0;
  int width = 0;
  Norm norm;
  Matrix down;
  Matrix up;
  Matrix inject;
  float* out = nullptr;             // [rows][width]
  float* stream_weights = nullptr;  // [rows][streams]
};

inline constexpr int kMaxExperts = 512;
inline constexpr int kMaxExpertsUsed = 15;

/// Routed experts, and optionally the second half of a shared one. The `used` experts with the largest logits (ties go
/// to the lower index) are weighted by a softmax over those logits, and summed in an order that their ranks fix:
///   y = Σ_e w_e · down_e · (silu(gate_e · x) ⊙ (up_e · x)) + σ(shared_logit) · shared_down · shared_input
/// `input` may read the residual that y is then added to. The stage just before, which makes the logits from that
/// input, does not write it.
struct Experts {
  Input input;
  const float* logits = nullptr;  // [rows][count]
  int count = 0;
  int used = 0;
  ExpertMatrices gate;
  ExpertMatrices up;
  ExpertMatrices down;
  Matrix shared_down;                   // no data if there is no shared expert
  Input shared_input;                   // has no norm
  const float* shared_logit = nullptr;  // [rows]
  Residual residual;
};

inline constexpr int kDeltaHead = 128;
inline constexpr int kConvTaps = 4;

/// Gated DeltaNet, up to but not including its output norm and gate.
///   c = silu(Σ_j conv[channel][j] · qkv[t − 3 + j]) = q | k | v
///   k ← k / sqrt(Σk² + 1e-6),  q ← q / sqrt(Σq² + 1e-6) / sqrt(128)       for each key head
///   a = exp(decay ⊙ softplus(alpha + alpha_bias)),  β = σ(beta)
///   for value head h, with key head h mod key_heads:  S ← a S;  u = β (v − Sᵀk);  S ← S + k uᵀ;  out = Sᵀq
///
/// `state` holds S as of position step.committed, and reads as zero when that is 0. A decode pass applies the logged
/// updates up to step.acknowledged and stores S; it applies those up to step.position without storing; then it computes
/// its own rows and only logs them. So taking back a row costs nothing, and the bits do not depend on when a row is
/// committed. A prefill pass applies the log up to step.position and stores S as of its own end.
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
  float* state = nullptr;  // value_heads × kDeltaHead², in the backend's own order
  float* log = nullptr;    // [kLogRows][log_width()]: k, u and a of position p in row p mod kLogRows
  float* out = nullptr;    // [rows][value_heads][kDeltaHead]

  [[nodiscard]] HEADWAY_PORTABLE int channels() const { return (2 * key_heads + value_heads) * kDeltaHead; }
  [[nodiscard]] HEADWAY_PORTABLE int log_width() const {
    return (key_heads + value_heads) * kDeltaHead + round_up(value_heads, 4);
  }
};

inline constexpr int kIndexerHead = 128;
inline constexpr int kMaxIndexerHeads = 8;
inline constexpr int kIndexerBlock = 4;

/// The indexer of sparse attention. A row at position t sees B = (t + 1) / 4 full blocks of four positions.
///   K_b = rope(key_norm(mean of block b's keys), position 4b)       stored when the block fills
///   u_j = rope(query_norm(query_j), position t)
///   score_b = Σ_j max(0, u_j · K_b)
/// It lists the min(keep, B) blocks of highest score (ties go to the lower index) in ascending order.
struct SelectBlocks {
  const float* queries = nullptr;  // [rows][heads][kIndexerHead]
  const float* keys = nullptr;     // [rows][kIndexerHead]
  int heads = 0;
  Norm query_norm;  // over a head, shared
  Norm key_norm;
  Rope rope;
  History history;             // of keys
  Half* block_keys = nullptr;  // [context / kIndexerBlock][kIndexerHead]
  int context = 0;
  int keep = 0;
  std::int32_t* blocks = nullptr;  // [rows][keep]
};

inline constexpr int kMaxHeadsPerKvHead = 16;

/// Causal attention over a cache, to which the rows' own keys and values are added first. Heads are 64, 128 or 256
/// wide.
///   q = rope(query_norm(query)),  k = rope(key_norm(key))          the norms are optional
///   out_h = softmax(q_h · k / sqrt(head_size)) applied to v        with KV head h / (heads / kv_heads)
/// If `gated`, each query head is followed by as many gate values, and out_h is multiplied by σ(gate_h). With `blocks`
/// from SelectBlocks, a row sees only those, and the positions from 4B to its own.
struct Attention {
  const float* queries = nullptr;  // [rows][heads][gated ? 2 : 1][head_size]
  const float* keys = nullptr;     // [rows][kv_heads][head_size]
  const float* values = nullptr;   // [rows][kv_heads][head_size]
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  bool gated = false;
  Norm query_norm;  // over a head, shared
  Norm key_norm;
  Rope rope;
  Half* key_cache = nullptr;    // [kv_heads][context][head_size]; what lies past the rows may be anything, NaN too
  Half* value_cache = nullptr;  // the same
  int context = 0;
  const std::int32_t* blocks = nullptr;  // [rows][keep]
  int keep = 0;
  float* out = nullptr;  // [rows][heads][head_size]
};

/// Adds the PLE rows' contribution to the residual R. The norms take each stream on its own.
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

/// Picks a token for each row, by step.sampling. Tokens are ranked by logit, the lower id first among equals; banned
/// ones take no part, and a NaN counts as −∞. At temperature 0 or below the first wins. Otherwise:
///   top_k, if above 0, keeps that many;
///   top_p, if below 1, keeps the fewest of those whose softmax (over those, at temperature 1) reaches it;
///   min_p keeps those whose logit is at least the best one's plus ln(min_p);
///   the first always stays, and the winner has the largest (logit − best) / temperature − ln(−ln(uniform_draw)).
/// The rows are the step's last ones, and a draw takes the position that the new token will have. The tokens go to
/// `tokens` and to the mailbox, whose flag is then raised to step.serial, plus kAborted if the step is poisoned.
struct Sample {
  const float* logits = nullptr;  // [rows][vocabulary], rows aligned to 4 bytes
  int vocabulary = 0;
  Token* tokens = nullptr;     // [rows]
  Mailbox* mailbox = nullptr;  // shared memory
};

using Op =
    std::variant<Fetch, Embed, Project, ProjectAdd, Mix, Experts, DeltaNet, SelectBlocks, Attention, InjectPle, Sample>;

enum class Phase : std::uint8_t {
  decode,   // up to kMaxStepRows rows, which the host may still take back
  prefill,  // any number of rows, all final
};

/// The rows that an op works on.
struct Batch {
  Step* step = nullptr;
  int rows = 0;
  Phase phase = Phase::decode;
};

struct Stage {
  Batch batch;
  Op op;
};

/// Stages in the order in which they run. A stage may read its weights, the step, and the state that only it writes
/// (caches, histories, logs) while the stage before it is still running. So a stage that reads the step never directly
/// follows the Fetch that writes it, except for Fetch and Embed.
using Program = std::vector<Stage>;

}  // namespace headway::ops
