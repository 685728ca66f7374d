#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/saved.h"
#include "models/model.h"

namespace headway::engine {

/// What the host knows of one of the device's sequences. It counts the passes that are queued as done, and it outlives
/// the requests that use it.
class Sequence {
 public:
  explicit Sequence(int index) : index_(index) {}

  [[nodiscard]] int index() const { return index_; }
  /// Positions that are computed, if all drafts in flight are accepted.
  [[nodiscard]] int length() const { return length_; }
  /// All that the host knows: fewer than `length` while a step runs ahead, and more while a prompt is computed.
  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }
  /// The tokens from `first` up to `end`, after the few that n-grams need before them.
  [[nodiscard]] std::vector<Token> with_lead(int first, int end) const;

  [[nodiscard]] int committed() const { return committed_; }
  [[nodiscard]] int common_with(std::span<const Token> prompt) const {
    return common_length(tokens().first(length_), prompt);
  }
  /// Whether the device still has what it takes to go on from this position.
  [[nodiscard]] bool can_return_to(const models::Model& model, int position) const;
  /// How many of its first `common` positions need not be computed again, if need be by way of a checkpoint.
  [[nodiscard]] int reusable(const models::Model& model, int common) const;

  /// Whether cutting back to `kept` loses little. What was generated is often not sent again, so that does not count.
  [[nodiscard]] bool is_continued_by(int kept) const { return 2 * kept >= std::min(length_, prompt_length_); }
  [[nodiscard]] int prompt_length() const { return prompt_length_; }
  /// Cuts the sequence back to `kept` positions, with which `prompt` begins.
  void restart(int kept, std::span<const Token> prompt);
  /// Takes these as its checkpoints, and goes on from the last, whose rings are about to be restored.
  void resume_at(std::vector<Checkpoint> earlier);

  /// Counts `rows` more positions as computed, the last `drafts` of which may be rejected. Every few rows, that
  /// acknowledges those before them that cannot be.
  ops::Part advance(int rows, ops::Phase phase, int drafts = 0);
  /// Hears what became of the oldest drafts in flight.
  void settle(int drafts, int accepted);
  /// Takes back the positions that its tokens do not need, unless they are acknowledged. That needs no work on the
  /// device.
  void take_back();
  void append(Token token) { tokens_.push_back(token); }

  std::vector<std::int32_t> pages;  // if they are shared
  std::vector<Checkpoint> checkpoints;
  std::vector<std::weak_ptr<const os::HugeMemory>> saved_pages;  // copies of its first pages, while anyone keeps them

  // How many of the tokens and the pages the device has, or will have when the queue reaches the next pass.
  int posted_tokens = 0;
  int posted_pages = 0;

 private:
  int index_;
  std::vector<Token> tokens_;
  int length_ = 0;
  int drafts_ = 0;  // of those, in flight
  int committed_ = 0;
  int prompt_length_ = 0;
  int furthest_ = 0;  // the greatest length that it has been cut back from
  int floor_ = 0;     // the rings lack what positions before this one need
};

}  // namespace headway::engine
