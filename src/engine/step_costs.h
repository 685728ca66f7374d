#pragma once

#include <array>
#include <chrono>
#include <optional>

#include "engine/fading_mean.h"
#include "engine/options.h"
#include "ops/step.h"

namespace headway::engine {

/// What steps take, by their number of parts and drafts.
///
/// Misses of the expert cache come and go with the text. So the time that they took is set aside, and a step is charged
/// for as many as rows have had of late. A dropped draft has none. The other rejected ones may miss more than most
/// rows, and the rows that take their place may find their experts loaded.
///
/// While the head is cramped, its passes are slower and the model misses less. Both are taken out of what is kept.
class StepCosts {
 public:
  using Time = std::chrono::duration<double>;

  struct Step {
    size_t parts = 1;
    int drafts = 0;
    Time time{};
    unsigned misses = 0;
    int rejected = 0;         // drafts
    int dropped = 0;          // of those
    bool is_cramped = false;  // the head, whose memory the model's experts had
    Time passes{};            // the head's part of `time`
    double lendable = 0;      // the share by which the model's slots grow while the head is cramped
  };

  void note(const Step& step, std::uint64_t now);

  /// For one of many steps that each give `tokens`: as measured, or as the nearest length that has been suggests. Until
  /// one has, only the ratios mean anything.
  [[nodiscard]] Time expected(size_t parts, int drafts, double tokens, bool is_cramped = false) const;
  [[nodiscard]] double lendable() const { return lendable_; }
  /// The step at which such a one was last measured, if it was.
  [[nodiscard]] std::optional<std::uint64_t> measured_at(size_t parts, int drafts) const;

 private:
  struct Measure {
    FadingMean seconds;
    FadingMean misses;
  };

  /// Of the line through the origin that fits some points best.
  struct Slope {
    FadingMean squares;
    FadingMean products;

    void add(double x, double y, std::uint64_t now);
    /// `doubt` pulls it toward 0, as would points there whose x² add up to that.
    [[nodiscard]] double value(double doubt = 0) const;
  };

  /// How the share of a step's rows that are of some kind bears on its misses.
  struct Influence {
    FadingMean share;
    Slope slope;

    /// `change` is that of the misses for each row, relative to the recent mean.
    void add(double own_share, double change, std::uint64_t now);
    [[nodiscard]] double change_at(double own_share) const;
  };

  /// Returns what the step's passes took longer for the head's being cramped.
  double note_passes(const Step& step, std::uint64_t now);
  void note_misses(const Step& step, std::uint64_t now);
  [[nodiscard]] double seconds_for_a_miss(const Measure& measure) const;

  std::array<std::array<Measure, kMaxDrafts + 1>, ops::kMaxStepRows> measures_;
  FadingMean row_misses_;
  Slope seconds_over_misses_;
  FadingMean dropped_;  // the share of rejected drafts
  Influence rejected_;
  Influence replacing_;
  int rejected_before_ = 0;
  std::optional<Time> fastest_pass_;  // of a head that was not cramped
  FadingMean cramped_delay_;          // of a pass, in seconds
  double lendable_ = 0;
};

}  // namespace headway::engine
