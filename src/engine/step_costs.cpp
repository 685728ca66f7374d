#include "engine/step_costs.h"

#include <algorithm>

namespace headway::engine {
namespace {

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
  constexpr int kSlower = 30;  // the slope is hard to see and a trait of the model, so it is remembered for longer
  slope.add(own_share - share.value, change, now / kSlower);
  share.add(own_share, now);
}

double StepCosts::Influence::change_at(double own_share) const {
  constexpr double kDoubt = 0.2;
  return slope.value(kDoubt) * (own_share - share.value);
}

void StepCosts::note(const Step& step, std::uint64_t now) {
  Measure& measure = measures_[step.parts - 1][step.drafts];
  double seconds = step.time.count();
  if (step.drafts > 0) {
    const Time pass = step.passes / step.drafts;
    if (!step.is_cramped) fastest_pass_ = std::min(pass, fastest_pass_.value_or(pass));
    if (step.is_cramped) seconds -= step.drafts * std::max(Time{}, pass - fastest_pass_.value_or(Time{})).count();
  }
  const double more_misses = step.misses - measure.misses.value;
  // Nothing makes a step twice as fast, so those before it were held up.
  if (2 * seconds < measure.seconds.value + more_misses * seconds_for_a_miss(measure)) measure = {};
  if (measure.seconds.weight > 0) {
    // A step that was held up, as by a page fault, says little about the next.
    seconds = std::min(seconds, 2 * measure.seconds.value + std::max(0.0, more_misses) * seconds_for_a_miss(measure));
    seconds_over_misses_.add(more_misses, seconds - measure.seconds.value, now);
  }
  measure.seconds.add(seconds, now);
  measure.misses.add(step.misses, now);

  const double rows = rows_of(step.parts, step.drafts);
  const double row_misses = step.misses / rows;
  if (row_misses_.value > 0) {
    constexpr double kMostChange = 3;
    const double change = std::min(row_misses / row_misses_.value - 1, kMostChange);
    rejected_.add(step.rejected / rows, change, now);
    replacing_.add(std::min(rejected_before_ / rows, 1.0), change, now);
  }
  row_misses_.add(row_misses, now);
  rejected_before_ = step.rejected;
  // The model's misses change by about the share that its slots do. The head's leaving counts half, which damps
  // changes.
  plain_miss_factor_ = step.is_cramped ? 1 : 1 / (1 + step.lendable / 2);
  drafted_miss_factor_ = step.is_cramped ? 1 + step.lendable : 1;
}

StepCosts::Time StepCosts::expected(size_t parts, int drafts, double tokens) const {
  const double rows = rows_of(parts, drafts);
  const double lost = 1 - tokens / rows;
  const double misses = rows * row_misses_.value * (drafts > 0 ? drafted_miss_factor_ : plain_miss_factor_) *
                        std::max(0.0, 1 + rejected_.change_at(lost) + replacing_.change_at(lost));
  for (int distance = 0; distance <= kMaxDrafts; ++distance) {
    for (const int other : {drafts - distance, drafts + distance}) {
      if (other < 0 || other > kMaxDrafts || !measured_at(parts, other)) continue;
      const Measure& measure = measures_[parts - 1][other];
      const double miss = seconds_for_a_miss(measure);
      const double without_misses = std::max(0.0, measure.seconds.value - miss * measure.misses.value);
      return Time(without_misses * usual_cost(drafts) / usual_cost(other) + miss * misses);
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
