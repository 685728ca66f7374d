#include "engine/programs.h"

namespace headway::engine {
namespace {

const ops::LoadExperts* first_load(std::span<const ops::Op> stages) {
  for (const ops::Op& op : stages) {
    if (const auto* load = std::get_if<ops::LoadExperts>(&op)) return load;
  }
  return nullptr;
}

}  // namespace

void Pass::append_layers(ops::Program& program, int first, int end) const {
  if (first == 0) program.push_back({batch, ops::Begin{slot.step}});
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
  program.push_back(
      {{batch.step, batch.parts, ops::Phase::decode, batch.parts},
       ops::Sample{
           model.logits, model.vocabulary, model.texts, model.samplers, slot.mailbox, {slot.masks, slot.masks_ready}}});
}

ops::Program Pass::whole() const {
  ops::Program program;
  append_layers(program, 0, model.layers);
  append_sampling(program);
  return program;
}

ops::Program largest_program(const models::Model& model, int rows) {
  constexpr int kFull = ops::kMaxStepRows;
  ops::Program program = Pass{model, {}, {nullptr, kFull, ops::Phase::decode, kFull}}.whole();
  Pass{model, {}, {nullptr, kFull, ops::Phase::decode}}.append_layers(program, 0, model.layers);
  Pass{model, {}, {nullptr, rows, ops::Phase::prefill}}.append_layers(program, 0, model.layers);
  return program;
}

}  // namespace headway::engine
