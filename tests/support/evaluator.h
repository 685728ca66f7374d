#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "engine/loaded_model.h"
#include "engine/ple_rows.h"
#include "engine/programs.h"

namespace headway::support {

/// Runs a model on one text, pass by pass, for the logits at every position.
class Evaluator {
 public:
  Evaluator(const engine::LoadedModel& loaded, std::span<const Token> text)
      : loaded_(loaded),
        step_(loaded.device().allocate((1 + engine::kMaxDrafts) * sizeof(ops::Step))),
        lane_(loaded.device(), loaded.model(), loaded.limits().rows) {
    sequence_.restart(0, text);
  }

  /// [rows][vocabulary], for the text's next `rows` tokens.
  std::vector<float> next(int rows, ops::Phase phase) {
    const models::Model& model = loaded_.model();
    ops::Device& device = loaded_.device();
    if (const auto ple = engine::PleReader::of(loaded_)) {
      const engine::Stretch stretch{sequence_.with_lead(sequence_.length(), sequence_.length() + rows),
                                    static_cast<size_t>(rows)};
      ple->read({&stretch, 1}, lane_.slot().ple_rows);
    }
    lane_.begin();
    lane_.add_part(sequence_, rows, phase);
    const engine::Pass pass{.model = model,
                            .slot = lane_.slot(),
                            .batch = {reinterpret_cast<ops::Step*>(step_.get()), rows, phase},
                            .is_cramped = loaded_.is_head_cramped()};
    ops::Program program = lane_.posts();
    pass.append_layers(program, 0, model.layers);

    const size_t vocabulary = model.vocabulary;
    std::vector<float> logits(rows * vocabulary);
    for (int first = 0; first < rows; first += ops::kMaxStepRows) {
      const int count = std::min(ops::kMaxStepRows, rows - first);
      pass.append_head(program, first, count);
      device.run(std::exchange(program, {}));
      device.synchronize();
      device.download(std::as_writable_bytes(std::span(logits).subspan(first * vocabulary, count * vocabulary)),
                      model.logits);
    }
    return logits;
  }

  /// [count][vocabulary]: the logits of so many draft passes, one after another, as if they had drafted the text. The
  /// first takes the text's next token. Nothing that `next` sees is changed.
  std::vector<float> draft(int count) {
    const models::Model& model = loaded_.model();
    ops::Device& device = loaded_.device();
    engine::Sequence ahead = sequence_;
    lane_.begin();
    lane_.add_part(ahead, count, ops::Phase::decode);
    const engine::Pass pass{.model = model,
                            .slot = lane_.slot(),
                            .batch = {reinterpret_cast<ops::Step*>(step_.get()), count},
                            .is_cramped = loaded_.is_head_cramped()};
    ops::Program program = lane_.posts();
    program.push_back({pass.batch, ops::Begin{.from = lane_.slot().step, .drafts = count}});

    const size_t vocabulary = model.vocabulary;
    std::vector<float> logits(count * vocabulary);
    for (int index = 0; index < count; ++index) {
      pass.append_draft(program, index);
      device.run(std::exchange(program, {}));
      device.synchronize();
      device.download(std::as_writable_bytes(std::span(logits).subspan(index * vocabulary, vocabulary)),
                      model.draft->logits);
    }
    return logits;
  }

  [[nodiscard]] const engine::Sequence& sequence() const { return sequence_; }

 private:
  const engine::LoadedModel& loaded_;
  ops::Buffer step_;
  engine::Lane lane_;
  engine::Sequence sequence_{0};
};

}  // namespace headway::support
