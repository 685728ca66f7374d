#include "engine/programs.h"

#include <utility>

namespace headway::engine {
namespace {

const ops::LoadExperts* first_load(std::span<const ops::Op> stages) {
  for (const ops::Op& op : stages) {
    if (const auto* load = std::get_if<ops::LoadExperts>(&op)) return load;
  }
  return nullptr;
}

/// The draft head's stages from its join on.
void append_draft_head(ops::Program& program, const ops::Batch& batch, const models::DraftHead& head,
                       const ops::Join& join, std::span<const ops::Op> rest) {
  program.push_back({batch, join});
  // Each stream is a row of the merge. A prompt's go in order and in pieces, which then need no more memory than a
  // layer.
  const int rows = batch.rows * join.streams;
  const int piece = batch.phase == ops::Phase::prefill ? batch.rows : rows;
  for (size_t first = 0; std::cmp_less(first, rows); first += piece) {
    ops::Project merge = head.merge;
    merge.input.values += first * merge.input.width;
    merge.projections.front().out += first * head.residual.width;
    program.push_back({{batch.step, piece, batch.phase, batch.parts}, std::move(merge)});
  }
  for (const ops::Op& op : rest) program.push_back({batch, op});
}

void append_body(ops::Program& program, const Pass& pass, int first, int end) {
  const auto& [model, slot, batch, staged, is_cramped] = pass;
  const size_t end_op = end == model.layers ? model.body.size() : model.layer_starts[end];
  for (size_t index = first == 0 ? 0 : model.layer_starts[first]; index < end_op; ++index) {
    if (model.ple && index == model.ple->needed_by) {
      const size_t bytes = round_up<size_t>(batch.rows * model.ple->token_bytes, 4);
      program.push_back({batch, ops::Fetch{model.ple->rows, slot.ple_rows, bytes, staged ? slot.ple_ready : nullptr}});
    }
    program.push_back({batch, model.body[index]});
    const auto* load = std::get_if<ops::LoadExperts>(&model.body[index]);
    if (load == nullptr || batch.phase != ops::Phase::prefill) continue;
    const ops::LoadExperts* next = first_load(std::span(model.body).subspan(index + 1, end_op - index - 1));
    if (next != nullptr && ops::can_stream(*load, *next, batch.rows))
      program.push_back({batch, ops::StreamExperts{*next}});
  }
  if (model.draft && end == model.layers) {
    append_draft_head(program, batch, *model.draft, model.draft->join, model.draft->stages(is_cramped).fill);
  }
}

ops::Sample sample_of(const Pass& pass) {
  const auto& [model, slot, batch, staged, is_cramped] = pass;
  return {model.logits, model.vocabulary, model.texts, model.samplers, slot.mailbox, {slot.masks, slot.masks_ready}};
}

ops::Batch draft_batch(const ops::Batch& batch, int index) {
  return {batch.step + 1 + index, batch.parts, ops::Phase::decode, batch.parts};
}

}  // namespace

void Pass::append_layers(ops::Program& program, int first, int end) const {
  if (first == 0) program.push_back({batch, ops::Begin{slot.step, model.cursors}});
  append_body(program, *this, first, end);
}

void Pass::append_head(ops::Program& program, int first, int count) const {
  const ops::Batch rows{batch.step, count, ops::Phase::decode, batch.parts};
  if (first != 0) {
    float* values = model.residual.values;
    const size_t row_values = static_cast<size_t>(model.residual.streams) * model.residual.width;
    program.push_back({rows, ops::Fetch{values, values + first * row_values, count * row_values * sizeof(float)}});
  }
  for (const ops::Op& op : model.head) program.push_back({rows, op});
}

void Pass::append_sampling(ops::Program& program) const {
  append_head(program, batch.part_rows() - 1, batch.parts);
  program.push_back({{batch.step, batch.parts, ops::Phase::decode, batch.parts}, sample_of(*this)});
}

void Pass::append_draft(ops::Program& program, int index) const {
  const models::DraftHead& head = *model.draft;
  ops::Join join = head.join;
  if (index == 0) {
    join.hidden = nullptr;
  } else {
    join.hidden = head.residual.values;
    join.last_norm = head.last_norm;
    join.history = {};
  }
  append_draft_head(program, draft_batch(batch, index), head, join, head.stages(is_cramped).layer);
}

ops::Program Pass::whole() const {
  ops::Program program;
  append_layers(program, 0, model.layers);
  append_sampling(program);
  return program;
}

ops::Program Pass::with_drafts(const Drafting& drafting) const {
  const int drafts = batch.part_rows() - 1;
  ops::Program program{{batch, ops::Begin{slot.step, model.cursors, drafts}}};
  for (int index = 0; index < drafts; ++index) {
    append_draft(program, index);
    ops::Sample guess = sample_of(*this);
    guess.logits = model.draft->logits;
    guess.mailbox = slot.drafts + index;
    guess.guess = {batch.step, index, drafting.least_probability.value_or(0), drafting.least};
    program.push_back({draft_batch(batch, index), guess});
  }
  append_body(program, *this, 0, model.layers);
  append_head(program, 0, batch.rows);
  ops::Sample verify = sample_of(*this);
  verify.cursors = model.cursors;
  program.push_back({batch, verify});
  return program;
}

ops::Program largest_program(const models::Model& model, int rows) {
  constexpr int kFull = ops::kMaxStepRows;
  ops::Program program = Pass{model, {}, {nullptr, kFull, ops::Phase::decode, kFull}}.whole();
  Pass{model, {}, {nullptr, kFull, ops::Phase::decode}}.append_layers(program, 0, model.layers);
  Pass{model, {}, {nullptr, rows, ops::Phase::prefill}}.append_layers(program, 0, model.layers);
  if (const auto& head = model.draft) {
    constexpr int kRows = models::kMaxDraftRows;
    for (const auto* layer : {&head->roomy.layer, &head->cramped.layer})
      append_draft_head(program, {nullptr, kRows, ops::Phase::decode, kRows}, *head, head->join, *layer);
  }
  return program;
}

}  // namespace headway::engine
