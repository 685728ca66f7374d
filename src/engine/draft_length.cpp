#include "engine/draft_length.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace headway::engine {
namespace {

/// Of each step, what probes may lose.
constexpr double kProbeShare = 0.005;

/// Of that, what is left where a probe is least likely to change the choice: while most drafts are right, or while none
/// is and the head is without its slots.
constexpr double kLeastHope = 0.3;
constexpr std::uint64_t kLeastProbeGap = 6;

/// A draft that the head rates lower is not worth the experts that its row would miss.
constexpr float kWorthMisses = 0.1F;

/// What is assumed until it has been measured.
constexpr FadingMean kUsualAcceptance{.value = 0.7, .weight = 1};

/// How many steps of its own a request needs to outweigh the earlier ones.
constexpr double kPriorWeight = 10;

/// A depth that has seldom been tried is taken to be like the one before, which counts for this many samples.
constexpr double kLikenessWeight = 6;

/// Acceptance is noisier than a step's time, so it is remembered for longer.
constexpr std::uint64_t kSlower = 2;

/// The head loses its memory at this disuse, and has it back at 0. A step without drafts adds at least 1.
constexpr double kMostDisuse = 60;
constexpr double kLeastStepDisuse = -3;
constexpr double kMostStepDisuse = 6;

/// The time that the head's memory may waste until then, in steps.
constexpr double kMostWaste = 0.8;

/// What misses would grow by is a guess, so drafts must gain this share of it on top to get the memory back.
constexpr double kWakingMargin = 0.5;

/// For a step that is faster by the share `gain` than one without drafts would be, with the head's memory lent.
double disuse_for(int drafts, double gain) {
  return std::clamp(-gain * kMostDisuse / kMostWaste, drafts > 0 ? kLeastStepDisuse : 1, kMostStepDisuse);
}

double expected_tokens(const Acceptance& acceptance, int drafts, std::uint64_t now) {
  double tokens = 1;
  double reached = 1;
  double rate = acceptance.front().value;
  for (const FadingMean& each : std::span(acceptance).first(drafts)) {
    const double weight = each.weight_at(now / kSlower);
    rate += (each.value - rate) * weight / (weight + kLikenessWeight);
    reached *= rate;
    tokens += reached;
  }
  return tokens;
}

void add_run(Acceptance& acceptance, int drafts, int accepted, std::uint64_t now) {
  for (int index = 0; index < std::min(drafts, accepted + 1); ++index)
    acceptance[index].add(index < accepted ? 1 : 0, now / kSlower);
}

}  // namespace

Drafting feasible_drafting(const Options& options, bool has_expert_cache) {
  Drafting drafting = options.drafting;
  drafting.most = drafting.is_on ? std::max(0, std::min({drafting.most, kMaxDrafts, options.ubatch - 1})) : 0;
  drafting.is_on = drafting.most > 0;
  drafting.least = std::clamp(drafting.least, 1, std::max(drafting.most, 1));
  if (has_expert_cache && drafting.adapts && !drafting.least_probability) drafting.least_probability = kWorthMisses;
  return drafting;
}

DraftLength::DraftLength(const Drafting& drafting)
    : most_(drafting.most),
      least_(std::max(drafting.least, 1)),
      adapts_(drafting.adapts),
      all_requests_{kUsualAcceptance},
      first_drafts_kept_(kUsualAcceptance.value) {}

Acceptance DraftLength::prior() const {
  Acceptance made = all_requests_;
  for (FadingMean& rate : made) rate = {rate.value, std::min(rate.weight, kPriorWeight), steps_ / kSlower};
  return made;
}

DraftLength::Choice DraftLength::choose(std::span<const Acceptance* const> requests, int room, bool is_cramped) const {
  const int most = std::min(most_, room);
  if (most < least_) return {};
  if (!adapts_) return {.drafts = most, .disuse = kLeastStepDisuse};

  const auto measured_at = [&](int drafts) { return costs_.measured_at(requests.size(), drafts); };
  const auto tokens = [&](int drafts) {
    double sum = 0;
    for (const Acceptance* request : requests) sum += expected_tokens(*request, drafts, steps_);
    return sum;
  };
  const auto cost = [&](int drafts, bool if_cramped) {
    return costs_.expected(requests.size(), drafts, tokens(drafts), if_cramped);
  };
  const auto speed = [&](int drafts, bool if_cramped = false) {
    return tokens(drafts) / cost(drafts, if_cramped).count();
  };
  if (!measured_at(0)) return {};

  int best = 0;
  for (int drafts = least_; drafts <= most; ++drafts) {
    if (speed(drafts) > speed(best)) best = drafts;
  }
  const double gain = speed(best) / speed(0, /*if_cramped=*/true) - 1;
  if (is_cramped && gain > kWakingMargin * costs_.lendable()) return {.drafts = least_, .disuse = kLeastStepDisuse};
  if (is_cramped) best = 0;
  const Choice usual{.drafts = best, .disuse = is_cramped ? 1 : disuse_for(best, gain)};
  if (steps_ < last_probe_ + kLeastProbeGap) return usual;

  // A probe goes to a neighbour or to none at all, whichever has gone unmeasured longest.
  std::vector<int> others;
  if (best > 0) others.push_back(0);
  if (best > least_) others.push_back(best - 1);
  if (best < most) others.push_back(std::max(best + 1, least_));
  const int probe = std::ranges::min(others, {}, measured_at);
  if (debt_ > 0 && (measured_at(probe) || best == 0)) return usual;
  // A probe's own cost may be from a step that was held up, so a further row is charged a step at most.
  const double steps = cost(probe, is_cramped) / cost(best, is_cramped);
  const double yield = tokens(probe) / tokens(best);
  const double loss = std::min<double>(steps - yield, probe > best ? probe - best : 1 - yield);
  return {.drafts = probe, .is_probe = true, .loss = loss, .disuse = 0};
}

void DraftLength::commit(const Choice& choice) {
  ++steps_;
  debt_ += choice.loss;
  if (choice.is_probe) last_probe_ = steps_;
  disuse_ = std::clamp(disuse_ + choice.disuse, 0.0, kMostDisuse);
  wants_slots_ = wants_slots_ ? disuse_ < kMostDisuse : disuse_ == 0;
}

void DraftLength::note_cost(const StepCosts::Step& step) {
  costs_.note(step, steps_);
  double hope = step.drafts > 0 ? std::max(kLeastHope, 1 - first_drafts_kept_) : 1;
  if (step.is_cramped) hope = std::min(1.0, kLeastHope + first_drafts_kept_);
  debt_ = std::max(0.0, debt_ - hope * kProbeShare);
}

void DraftLength::note_run(Acceptance& request, int drafts, int accepted) {
  add_run(request, drafts, accepted, steps_);
  add_run(all_requests_, drafts, accepted, steps_);
  if (drafts > 0) first_drafts_kept_ = std::lerp(first_drafts_kept_, accepted > 0 ? 1.0 : 0.0, 1.0 / 8);
}

}  // namespace headway::engine
