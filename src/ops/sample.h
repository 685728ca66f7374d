#pragma once

// The op that ends a step.

#include <chrono>

#include "ops/operands.h"
#include "ops/sampling.h"

namespace headway::ops {

/// What one sequence asks of `Sample`.
struct Sampler {
  Sampling sampling;
  const Scored* biases = nullptr;  // of distinct tokens; −∞ bans one
  std::int32_t bias_count = 0;
  std::int32_t likeliest = -1;   // if not negative, the row gets a Report that lists so many tokens
  float* host_logits = nullptr;  // shared memory, in whole fours; if not null, it gets the last row's raw logits
  bool is_masked = false;        // whether its rows wait for `Masks`
};

/// The tokens that rows may take, in shared memory. The host may write them while the step runs. Only a masked row
/// waits for the flag to reach step.serial; if it is aborted or `patience` runs out, the step is poisoned.
struct Masks {
  const std::uint32_t* bits = nullptr;  // [rows][mask_words(vocabulary)]; see base/token_mask.h
  const Flag* flag = nullptr;
  std::chrono::nanoseconds patience = std::chrono::seconds(30);
};

/// Of a row's raw logits, with NaN as −∞.
struct Report {
  float chosen = 0;                 // the logit of the sampled token
  float log_total = 0;              // ln Σ exp(logit)
  Scored likeliest[kMaxLikeliest];  // those that rank first, in any order; no more than the vocabulary has
};

/// Where the device posts what it sampled. It lies in shared memory.
struct Mailbox {
  Token tokens[kMaxStepRows] = {};
  Usage usage;              // the step's
  std::uint64_t ended = 0;  // on the same clock
  Flag flag;
  Report reports[kMaxStepRows];
};

/// Picks a token for each row, as its sequence's sampler says. A logit, with NaN as −∞, first gains its bias, which is
/// −∞ for a token that the row's mask lacks, and then suffers the penalties.
/// Tokens are ranked by the result, again with NaN as −∞, the lower id first among equals.
/// At temperature 0 or below the first wins. Otherwise:
///   top_k, if above 0, keeps that many;
///   top_p, if below 1, keeps the fewest of those whose softmax (over those, at temperature 1) reaches it;
///   min_p keeps those whose logit is at least the best one's plus ln(min_p);
///   the first always stays, and the winner has the largest (logit − best) / temperature − ln(−ln(uniform_draw)).
/// The rows are each part's last ones, and a draw takes the position that the new token will have. The tokens go to the
/// mailbox, whose flag is then raised as by Signal. That of a part's last row is also appended to its text.
struct Sample {
  const float* logits = nullptr;  // [rows][vocabulary], rows aligned to 4 bytes
  int vocabulary = 0;
  Texts texts;
  const Sampler* samplers = nullptr;  // [sequences]
  Mailbox* mailbox = nullptr;         // shared memory
  Masks masks;
};

/// The position of the token that `Sample` picks for `row`.
HEADWAY_PORTABLE int sampled_position(const Batch& batch, int row) {
  return batch.position(row) + batch.part_of(row).rows - batch.part_rows() + 1;
}

}  // namespace headway::ops
