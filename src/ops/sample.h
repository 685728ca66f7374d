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
/// waits for the flag to reach step.serial; if it is aborted or `patience` runs out, the step is poisoned. Only one
/// Sample after each Begin may have such rows, since they use up step.masks_relay.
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

/// What became of a part's drafts.
struct Verified {
  std::int32_t drafted = 0;  // without those that were dropped
  std::int32_t accepted = 0;
};

/// Makes a `Sample` that of a draft pass, with one row for each part. It then has no masks, reports or host logits.
/// A draft whose probability, by the softmax of the adjusted logits, is too low is dropped with all after it; those
/// before it are dropped too if they are too few.
struct Guess {
  Step* verifier = nullptr;  // the step that has the drafts as rows; it also takes over the pass's usage and poison
  int index = 0;             // of the draft
  float least_probability = 0;
  int least_drafts = 0;

  [[nodiscard]] HEADWAY_PORTABLE bool is_on() const { return verifier != nullptr; }
  HEADWAY_PORTABLE void rate(int part, float probability) const {
    Part& rows = verifier->parts[part];
    if (rows.dropped > 0 || probability >= least_probability) return;
    rows.dropped = rows.rows - 1 - (index < least_drafts ? 0 : index);
  }
  HEADWAY_PORTABLE void hand_over(const Step& own) const {
    verifier->poisoned |= own.poisoned;
    verifier->usage.experts += own.usage.experts;
    verifier->usage.expert_misses += own.usage.expert_misses;
  }
};

/// Where the device posts what it sampled. It lies in shared memory.
struct Mailbox {
  Token tokens[kMaxStepRows] = {};
  Verified verified[kMaxStepRows];  // for each part, if the step had drafts
  Usage usage;                      // the step's
  std::uint64_t ended = 0;          // on the same clock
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
///
/// With `cursors`, the rows are all that the parts have, and those after the first hold drafts. A draft is accepted if
/// the row before it picked the same token and, unless that is the first, was accepted; an idle row never is. Then it
/// is the last accepted row's token, or the first row's, that goes to the text, and its position to the cursor.
struct Sample {
  const float* logits = nullptr;  // [rows][vocabulary], rows aligned to 4 bytes
  int vocabulary = 0;
  Texts texts;
  const Sampler* samplers = nullptr;  // [sequences]
  Mailbox* mailbox = nullptr;         // shared memory
  Masks masks;
  std::int32_t* cursors = nullptr;  // [sequences]
  Guess guess;

  [[nodiscard]] HEADWAY_PORTABLE Sampler sampler_of(int sequence) const {
    const Sampler& own = samplers[sequence];
    return guess.is_on() ? Sampler{own.sampling, own.biases, own.bias_count} : own;
  }
};

/// The position of the token that `Sample` picks for `row`.
HEADWAY_PORTABLE int sampled_position(const Batch& batch, int row) {
  return batch.position(row) + batch.part_of(row).rows - batch.part_rows() + 1;
}

}  // namespace headway::ops
