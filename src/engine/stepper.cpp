#include "engine/stepper.h"

#include <algorithm>

#include "engine/draft_length.h"
#include "engine/programs.h"

namespace headway::engine {

Stepper::Stepper(const LoadedModel& loaded, const Options& options, Tally& tally)
    : loaded_(loaded),
      device_(loaded.device()),
      drafting_(feasible_drafting(options, loaded.expert_cache() != nullptr)),
      rows_(std::min(options.ubatch, ops::kMaxStepRows)),
      width_(std::min(options.sequences, rows_)),
      overlap_(options.decode_overlap),
      boundary_overlap_(options.decode_overlap && options.boundary_overlap),
      ple_(PleReader::of(loaded)),
      device_steps_(device_.allocate((1 + drafting_.most) * sizeof(ops::Step))),
      stager_(std::make_unique<Stager>(device_, ple_)) {
  const models::Model& model = loaded.step_model();
  const bool may_be_cramped = loaded.expert_cache() != nullptr && loaded.expert_cache()->layout().has_overlap();
  std::vector<Kind> kinds{{}};
  for (int drafts = drafting_.least; drafts <= drafting_.most; ++drafts) {
    kinds.push_back({drafts});
    if (may_be_cramped && drafts <= drafting_.most_when_cramped()) kinds.push_back({drafts, true});
  }
  for (auto& graphs : graphs_) {
    const Slot& slot = lanes_.emplace_back(device_, model, drafting_.is_on ? rows_ : width_).slot();
    for (const Kind kind : kinds) {
      const int drafts = kind.drafts;
      const auto make_program = [this, &model, &slot, drafts, kind](int parts) {
        auto* step = reinterpret_cast<ops::Step*>(device_steps_.get());
        const bool is_cramped = drafts > 0 ? kind.is_cramped : loaded_.is_head_cramped();
        const Pass pass{
            model, slot, {step, parts * (drafts + 1), ops::Phase::decode, parts}, stages_inputs(), is_cramped};
        return drafts > 0 ? pass.with_drafts(drafting_) : pass.whole();
      };
      graphs.try_emplace(kind, device_, make_program, std::min(width_, rows_ / (drafts + 1)), boundary_overlap_, tally,
                         drafts > 0 ? GraphCache::kCapacityWithDrafts : GraphCache::kCapacity);
    }
  }
}

bool Stepper::graphs_change() const {
  const auto changes = [](const auto& entry) { return entry.first.is_cramped || !entry.second.holds_all(); };
  return std::ranges::any_of(graphs_.front(), changes);
}

void Stepper::let_to(experts::Tenant tenant) {
  for (auto& graphs : graphs_) graphs.at({}).outdate();
  loaded_.expert_cache()->let_to(tenant);
}

const Lane& Stepper::queue(std::span<const Rider> riders, int drafts) {
  ops::Graph& graph = graphs_[next_].at(kind_for(drafts)).get(static_cast<int>(riders.size()));
  Lane& lane = lanes_[next_];
  lane.begin();
  if (ple_ || std::ranges::any_of(riders, [](const Rider& rider) { return rider.guidance != nullptr; })) {
    uses_worker() ? stager_->submit(order_inputs(riders, drafts)) : stager_->supply(order_inputs(riders, drafts));
  }
  for (const Rider& rider : riders) lane.add_part(*rider.sequence, 1 + drafts, ops::Phase::decode, drafts);
  if (!lane.posts().empty()) device_.run(lane.posts());
  graph.launch();
  previous_.clear();
  for (const Rider& rider : riders) previous_.push_back(rider.sequence);
  previous_drafts_ = drafts;
  next_ = 1 - next_;
  return lane;
}

Stager::Order Stepper::order_inputs(std::span<const Rider> riders, int drafts) const {
  static_assert(kMaxDrafts + 1 <= models::kMaxNgram, "a part's lead has all tokens that are new to its guide");
  const Lane& before = lanes_[1 - next_];
  Stager::Order order{.before = {before.slot(), before.serial(), previous_drafts_},
                      .target = {lanes_[next_].slot(), lanes_[next_].serial(), drafts}};
  for (const auto& [sequence, guidance, generated] : riders) {
    const auto known = static_cast<int>(sequence->tokens().size());
    Stager::Part& part = order.parts.emplace_back(Stager::Part{sequence->with_lead(known, known), guidance, generated});
    if (known > sequence->length()) continue;
    part.awaited = static_cast<int>(std::ranges::find(previous_, sequence) - previous_.begin());
  }
  return order;
}

std::string Stepper::why_aborted() {
  const std::optional<std::string> error = stager_->take_error();
  return error ? "a step did not get its PLE rows: " + *error
               : "a step did not get its PLE rows, experts or token masks in time";
}

void Stepper::abort() {
  for (const Lane& lane : lanes_) abort_inputs(device_, lane.slot(), lane.serial());
}

void Stepper::recover() {
  // The old worker may still be reading rows for a step that gave up on them.
  stager_ = std::make_unique<Stager>(device_, ple_);
}

}  // namespace headway::engine
