#include "engine/programs.h"

namespace headway::engine {

ops::Program body_program(const models::Model& model, const Slot& slot, const ops::Batch& batch, Feed feed) {
  ops::Program program;
  program.reserve(model.body.size() + model.head.size() + 5);
  program.push_back({batch, ops::Fetch{batch.step, slot.step, sizeof(ops::Step)}});
  if (feed == Feed::known)
    program.push_back({batch, ops::Fetch{model.tokens, slot.tokens, batch.rows * sizeof(Token)}});
  for (size_t index = 0; index < model.body.size(); ++index) {
    if (model.ple && index == model.ple->needed_by) {
      const size_t bytes = round_up<size_t>(batch.rows * model.ple->token_bytes, 4);
      const ops::Flag* flag = feed == Feed::staged ? slot.ple_ready : nullptr;
      program.push_back({batch, ops::Fetch{model.ple->rows, slot.ple_rows, bytes, flag}});
    }
    program.push_back({batch, model.body[index]});
  }
  return program;
}

void append_head(ops::Program& program, const models::Model& model, ops::Step* step, int first, int count) {
  const ops::Batch batch{step, count, ops::Phase::decode};
  if (first != 0) {
    float* rows = model.residual.values;
    const size_t row_values = static_cast<size_t>(model.residual.streams) * model.residual.width;
    program.push_back({batch, ops::Fetch{rows, rows + first * row_values, count * row_values * sizeof(float)}});
  }
  for (const ops::Op& op : model.head) program.push_back({batch, op});
}

void append_sampling(ops::Program& program, const models::Model& model, const Slot& slot, const ops::Batch& batch) {
  append_head(program, model, batch.step, batch.rows - 1, 1);
  program.push_back({{batch.step, 1}, ops::Sample{model.logits, model.vocabulary, model.tokens, slot.mailbox}});
}

ops::Program largest_program(const models::Model& model, int rows) {
  const ops::Batch step{nullptr, ops::kMaxStepRows, ops::Phase::decode};
  ops::Program program = body_program(model, {}, step, Feed::known);
  append_head(program, model, nullptr, 0, step.rows);
  append_sampling(program, model, {}, step);
  const ops::Program chunk = body_program(model, {}, {nullptr, rows, ops::Phase::prefill}, Feed::known);
  program.insert(program.end(), chunk.begin(), chunk.end());
  return program;
}

}  // namespace headway::engine
