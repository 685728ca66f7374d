#pragma once

// Turns a model's ops into whole passes: inputs in, forward pass, tokens out.

#include "engine/lane.h"
#include "engine/options.h"
#include "models/model.h"

namespace headway::engine {

/// What the stages of one pass are made from. `batch.step` is the device's copy of the slot's step.
struct Pass {
  const models::Model& model;
  Slot slot;
  ops::Batch batch;
  bool staged = false;      // whether the PLE rows come while the pass runs, or are in the slot before it does
  bool is_cramped = false;  // whether the expert cache has the draft head's memory

  /// Appends the layers from `first` up to `end`. What comes before the first layer goes with it, and a draft head's
  /// fill with the last.
  void append_layers(ops::Program& program, int first, int end) const;
  /// Appends the head for `count` rows from row `first`, which is 0 or at least `count`.
  void append_head(ops::Program& program, int first, int count) const;
  /// Appends the head and the sampler for each part's last row. Several parts have one row each.
  void append_sampling(ops::Program& program) const;
  /// Appends draft pass number `index`, up to its logits. It has a step of its own; see ops::Begin.
  void append_draft(ops::Program& program, int index) const;

  /// All layers, and sampling.
  [[nodiscard]] ops::Program whole() const;
  /// A step that drafts the token of each row but a part's first, and then verifies them.
  [[nodiscard]] ops::Program with_drafts(const Drafting& drafting) const;
};

/// A program that needs as much working memory as any of at most `rows` rows.
ops::Program largest_program(const models::Model& model, int rows);

}  // namespace headway::engine
