#include "engine/stepper.h"

#include <algorithm>

#include "engine/programs.h"

namespace headway::engine {

Stepper::Stepper(const LoadedModel& loaded, const Options& options, Tally& tally)
    : device_(loaded.device()),
      width_(std::min({options.sequences, options.ubatch, ops::kMaxStepRows})),
      overlap_(options.decode_overlap),
      boundary_overlap_(options.decode_overlap && options.boundary_overlap),
      ple_(PleReader::of(loaded)),
      device_step_(device_.allocate(sizeof(ops::Step))),
      stager_(std::make_unique<Stager>(device_, ple_)) {
  const models::Model& model = loaded.step_model();
  for (int i = 0; i < 2; ++i) {
    const Slot& slot = lanes_.emplace_back(device_, model, width_).slot();
    const auto make_program = [this, &model, &slot](int parts) {
      const ops::Batch batch{reinterpret_cast<ops::Step*>(device_step_.get()), parts, ops::Phase::decode, parts};
      return Pass{model, slot, batch, stages_inputs()}.whole();
    };
    graphs_.emplace_back(device_, make_program, width_, boundary_overlap_, tally);
  }
}

const Lane& Stepper::queue(std::span<const Rider> riders) {
  ops::Graph& graph = graphs_[next_].get(static_cast<int>(riders.size()));
  Lane& lane = lanes_[next_];
  lane.begin();
  if (ple_ || std::ranges::any_of(riders, [](const Rider& rider) { return rider.guidance != nullptr; })) {
    overlap_ ? stager_->submit(order_inputs(riders)) : stager_->supply(order_inputs(riders));
  }
  for (const Rider& rider : riders) lane.add_part(*rider.sequence, 1, ops::Phase::decode);
  if (!lane.posts().empty()) device_.run(lane.posts());
  graph.launch();
  previous_.clear();
  for (const Rider& rider : riders) previous_.push_back(rider.sequence);
  next_ = 1 - next_;
  return lane;
}

Stager::Order Stepper::order_inputs(std::span<const Rider> riders) const {
  const Lane& before = lanes_[1 - next_];
  Stager::Order order{
      .mailbox_serial = before.serial(), .target = lanes_[next_].slot(), .target_serial = lanes_[next_].serial()};
  for (const auto& [sequence, guidance] : riders) {
    const auto known = static_cast<int>(sequence->tokens().size());
    order.stretches.push_back({sequence->with_lead(sequence->length(), known)});
    order.guidances.push_back(guidance);
    std::optional<int>& row = order.awaited.emplace_back();
    if (known > sequence->length()) continue;
    row = static_cast<int>(std::ranges::find(previous_, sequence) - previous_.begin());
    order.mailbox = before.slot().mailbox;
  }
  return order;
}

std::string Stepper::why_aborted() {
  const std::optional<std::string> error = stager_->take_error();
  return error ? "a step did not get its PLE rows: " + *error
               : "a step did not get its PLE rows, experts or token masks in time";
}

void Stepper::recover() {
  // The old worker may still be reading rows for a step that gave up on them.
  stager_ = std::make_unique<Stager>(device_, ple_);
}

}  // namespace headway::engine
