#include "bench/device/rehearsal.h"

#include <algorithm>

#include "base/error.h"
#include "bench/device/work.h"

namespace headway::bench {

Rehearsal::Rehearsal(const engine::LoadedModel& loaded, const engine::Drafting& drafting)
    : loaded_(loaded),
      device_(loaded.device()),
      drafting_(drafting),
      ple_(engine::PleReader::of(loaded)),
      device_steps_(device_.allocate((1 + drafting.most) * sizeof(ops::Step))),
      lane_(device_, loaded.model(), loaded.limits().rows),
      stager_(device_, ple_) {
  for (int index = 0; index < loaded.limits().sequences; ++index) sequences_.emplace_back(index);
  const std::vector<ops::Sampler> greedy(sequences_.size());
  device_.upload(loaded.model().samplers, std::as_bytes(std::span(greedy)));
}

engine::Pass Rehearsal::pass(const models::Model& model, int rows, ops::Phase phase, int parts) const {
  return {model, lane_.slot(), {reinterpret_cast<ops::Step*>(device_steps_.get()), rows, phase, parts}};
}

ops::Program Rehearsal::chunk(int rows) const {
  const models::Model& model = loaded_.model();
  const engine::Pass chunk = pass(model, rows, phase_for(rows));
  if (model.stateful_layers == model.layers) return chunk.whole();
  // The other layers are for a prompt's last token alone.
  ops::Program program;
  chunk.append_layers(program, 0, model.stateful_layers);
  program.push_back({chunk.batch, ops::Signal{&chunk.slot.mailbox->flag}});
  return program;
}

void Rehearsal::ready_chunk(std::span<const Token> prompt) {
  sequences_.front().restart(0, prompt);
  ready_rows(sequences_.front(), static_cast<int>(prompt.size()));
}

void Rehearsal::ready_rows(engine::Sequence& sequence, int rows) {
  check_pass();
  if (experts::Cache* cache = loaded_.expert_cache(); cache != nullptr && cache->shares_misses()) cache->drain();
  if (ple_) {
    const engine::Stretch stretch{sequence.with_lead(sequence.length(), sequence.length() + rows),
                                  static_cast<size_t>(rows)};
    ple_->read({&stretch, 1}, lane_.slot().ple_rows);
  }
  lane_.begin();
  lane_.add_part(sequence, rows, phase_for(rows));
  device_.run(lane_.posts());
}

void Rehearsal::start(int sequence, std::span<const Token> prompt) {
  engine::Sequence& own = sequences_[sequence];
  own.restart(0, prompt);
  while (own.length() < std::ssize(prompt)) {
    const int rows = std::min(static_cast<int>(prompt.size()) - own.length(), loaded_.limits().rows);
    ready_rows(own, rows);
    device_.run(pass(loaded_.model(), rows, phase_for(rows)).whole());
    device_.synchronize();
  }
  check_pass();
  own.append(lane_.slot().mailbox->tokens[0]);
}

ops::Program Rehearsal::step(int sequences) const {
  engine::Pass step = pass(loaded_.step_model(), sequences * (1 + drafting_.most), ops::Phase::decode, sequences);
  step.staged = ple_.has_value();
  return drafting_.most > 0 ? step.with_drafts(drafting_) : step.whole();
}

void Rehearsal::ready_step(int sequences) {
  const int drafts = drafting_.most;
  lane_.begin();
  engine::Stager::Order order{.target = {lane_.slot(), lane_.serial(), drafts}};
  for (engine::Sequence& sequence : std::span(sequences_).first(sequences)) {
    order.parts.push_back({sequence.with_lead(sequence.length() + 1, sequence.length() + 1)});
    lane_.add_part(sequence, 1 + drafts, ops::Phase::decode, drafts);
  }
  // Only the rows of drafts must be read while the step runs.
  if (ple_) drafts > 0 ? stager_.submit(std::move(order)) : stager_.supply(std::move(order));
  device_.run(lane_.posts());
}

void Rehearsal::land_step(int sequences) {
  check_pass();
  const ops::Mailbox& mailbox = *lane_.slot().mailbox;
  for (int part = 0; part < sequences; ++part) {
    const engine::Run run(mailbox, part, drafting_.most);
    sequences_[part].settle(drafting_.most, run.verified.accepted);
    for (int row = run.first_row; row < run.end_row(); ++row) sequences_[part].append(mailbox.tokens[row]);
  }
}

/// The last one, which has ended.
void Rehearsal::check_pass() const {
  if (device_.await(lane_.slot().mailbox->flag, lane_.serial(), {}) != ops::Wait::raised) {
    fail("a pass did not get its PLE rows or experts in time");
  }
}

}  // namespace headway::bench
