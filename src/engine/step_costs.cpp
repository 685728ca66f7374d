#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>

namespace headway::engine {
namespace {

/// How many times as long as a step's time these are remembered: what a miss takes, and what is a trait of the model.
constexpr int kMissSlower = 4;
constexpr int kTraitSlower = 30;

/// In plain steps, until it has been measured.
double usual_cost(int drafts) { return 1 + 0.15 * drafts; }

double rows_of(size_t parts, int drafts) { return static_cast<double>(parts) * (drafts + 1); }

}  // namespace

void StepCosts::Slope::add(double x, double y, std::uint64_t now) {
  squares.add(x * x, now);
  products.add(x * y, now);
}

double StepCosts::Slope::value(double doubt) const {
  return squares.value > 0 ? products.value / (squares.value + doubt / squares.weight) : 0;
}

void StepCosts::Influence::add(double own_share, double change, std::uint64_t now) {
  slope.add(own_share - share.value, change, now / kTraitSlower);
  share.add(own_share, now);
}

double StepCosts::Influence::change_at(double own_share) const {
  constexpr double kDoubt = 0.2;
  return slope.value(kDoubt) * (own_share - share.value);
}

void StepCosts::note(const Step& step, std::uint64_t now) {
  Measure& measure = measures_[step.parts - 1][step.drafts];
  double seconds = step.time.count() - note_passes(step, now);
  const double more_misses = step.misses - measure.misses.value;
  // Nothing makes a step twice as fast, so those before it were held up.
  if (2 * seconds < measure.seconds.value + more_misses * seconds_for_a_miss(measure)) measure = {};
  if (measure.seconds.weight > 0) {
    // A step that was held up, as by a page fault, says little about the next.
    seconds = std::min(seconds, 2 * measure.seconds.value + std::max(0.0, more_misses) * seconds_for_a_miss(measure));
    seconds_over_misses_.add(more_misses, seconds - measure.seconds.value, now / kMissSlower);
  }
  measure.seconds.add(seconds, now);
  measure.misses.add(step.misses, now);
  note_misses(step, now);
}

double StepCosts::note_passes(const Step& step, std::uint64_t now) {
  if (step.drafts == 0) return 0;
  const Time pass = step.passes / step.drafts;
  if (!step.is_cramped) {
    fastest_pass_ = std::min(pass, fastest_pass_.value_or(pass));
    return 0;
  }
  const double delay = std::max(0.0, (pass - fastest_pass_.value_or(Time{})).count());
  cramped_delay_.add(delay, now);
  return step.drafts * delay;
}

void StepCosts::note_misses(const Step& step, std::uint64_t now) {
  lendable_ = step.lendable;
  for (int draft = 0; draft < step.rejected; ++draft) dropped_.add(draft < step.dropped ? 1 : 0, now / kTraitSlower);
  const double rows = rows_of(step.parts, step.drafts) - step.dropped;
  const int rejected_rows = step.rejected - step.dropped;
  // The model's misses are taken to fall as its slots grow.
  const double row_misses = step.misses / rows * (step.is_cramped ? 1 + lendable_ : 1);
  if (row_misses_.value > 0) {
    constexpr double kMostChange = 3;
    const double change = std::min(row_misses / row_misses_.value - 1, kMostChange);
    const double rejected = rejected_rows / rows;
    const double replacing = std::min(rejected_before_ / rows, 1.0);
    // The two come together, so each learns from what the other leaves unexplained, or it would count twice.
    const double by_rejected = rejected_.change_at(rejected);
    rejected_.add(rejected, change - replacing_.change_at(replacing), now);
    replacing_.add(replacing, change - by_rejected, now);
  }
  row_misses_.add(row_misses, now);
  rejected_before_ = rejected_rows;
}

StepCosts::Time StepCosts::expected(size_t parts, int drafts, double tokens, bool is_cramped) const {
  const double rows = std::lerp(rows_of(parts, drafts), tokens, dropped_.value);
  const double lost = 1 - tokens / rows;
  const double misses = rows * row_misses_.value / (is_cramped ? 1 + lendable_ : 1) *
                        std::max(0.0, 1 + rejected_.change_at(lost) + replacing_.change_at(lost));
  const double delay = is_cramped ? drafts * cramped_delay_.value : 0;
  for (int distance = 0; distance <= kMaxDrafts; ++distance) {
    for (const int other : {drafts - distance, drafts + distance}) {
      if (other < 0 || other > kMaxDrafts || !measured_at(parts, other)) continue;
      const Measure& measure = measures_[parts - 1][other];
      const double miss = seconds_for_a_miss(measure);
      const double without_misses = std::max(0.0, measure.seconds.value - miss * measure.misses.value);
      return Time(without_misses * usual_cost(drafts) / usual_cost(other) + miss * misses + delay);
    }
  }
  return Time(usual_cost(drafts));
}

std::optional<std::uint64_t> StepCosts::measured_at(size_t parts, int drafts) const {
  const FadingMean& seconds = measures_[parts - 1][drafts].seconds;
  return seconds.weight > 0 ? std::optional(seconds.step) : std::nullopt;
}

double StepCosts::seconds_for_a_miss(const Measure& measure) const {
  if (seconds_over_misses_.squares.value > 0) return std::max(0.0, seconds_over_misses_.value());
  return measure.misses.value > 0 ? measure.seconds.value / measure.misses.value : 0;  // the most that it can be
}

}  // namespace headway::engine
