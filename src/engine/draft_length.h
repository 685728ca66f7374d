#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "engine/step_costs.h"

namespace headway::engine {

/// The drafting that the options leave room for. It is off unless a step can have at least one draft.
Drafting feasible_drafting(const Options& options, bool has_expert_cache = false);

/// For each draft of a step, how often it is accepted if those before it are.
using Acceptance = std::array<FadingMean, kMaxDrafts>;

/// Chooses the number of drafts that gives the most tokens for a step's time. Now and then it probes another, since
/// acceptance changes with the text and cost with the expert cache's misses. Probes take a small share of the
/// time, so the worse they do, the rarer they are.
class DraftLength {
 public:
  struct Choice {
    int drafts = 0;
    bool is_probe = false;
    double loss = 0;    // that a probe is charged with, in steps
    double disuse = 1;  // how far it speaks for lending the head's memory, or against that if negative
  };

  explicit DraftLength(const Drafting& drafting);

  /// What a new request starts with, after the earlier ones.
  [[nodiscard]] Acceptance prior() const;

  /// For a step with these requests, which has room for `room` drafts. A cramped head makes the fewest, unless the
  /// length is fixed.
  [[nodiscard]] Choice choose(std::span<const Acceptance* const> requests, int room, bool is_cramped = false) const;
  /// A step has been queued as chosen.
  void commit(const Choice& choice);

  /// Whether drafts gain more than the memory would that the head shares with an expert cache.
  [[nodiscard]] bool wants_slots() const { return wants_slots_; }

  // A step has ended.
  void note_cost(const StepCosts::Step& step);
  void note_run(Acceptance& request, int drafts, int accepted);

 private:
  int most_;
  int least_;
  bool adapts_;
  Acceptance all_requests_;
  double first_drafts_kept_;  // of the last few, however long ago
  StepCosts costs_;
  std::uint64_t steps_ = 0;
  std::uint64_t last_probe_ = 0;
  // What probes have lost beyond their share. It is counted in steps, so that slow ones leave no more than fast ones.
  double debt_ = 0;
  double disuse_ = 0;  // the sum of the choices', within bounds
  bool wants_slots_ = true;
};

}  // namespace headway::engine
