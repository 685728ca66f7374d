#pragma once

#include <span>
#include <vector>

#include "engine/programs.h"
#include "engine/stager.h"

namespace headway::bench {

/// Greedy passes with a server's own programs, one at a time, which the caller runs in any way it likes. Between a
/// `ready_` call and that run, nothing may be allocated or recorded.
class Rehearsal {
 public:
  /// Each step has the `most` drafts.
  Rehearsal(const engine::LoadedModel& loaded, const engine::Drafting& drafting);

  /// The first chunk of a prompt.
  [[nodiscard]] ops::Program chunk(int rows) const;
  void ready_chunk(std::span<const Token> prompt);

  /// Computes a sequence's prompt, after which it can take steps.
  void start(int sequence, std::span<const Token> prompt);
  /// A decode step of the first so many sequences.
  [[nodiscard]] ops::Program step(int sequences) const;
  void ready_step(int sequences);
  /// Takes the tokens of a step that has ended.
  void land_step(int sequences);

  [[nodiscard]] const engine::Sequence& sequence(int index) const { return sequences_[index]; }

 private:
  [[nodiscard]] engine::Pass pass(const models::Model& model, int rows, ops::Phase phase, int parts = 1) const;
  void ready_rows(engine::Sequence& sequence, int rows);
  void check_pass() const;

  const engine::LoadedModel& loaded_;
  ops::Device& device_;
  engine::Drafting drafting_;
  std::optional<engine::PleReader> ple_;
  ops::Buffer device_steps_;
  engine::Lane lane_;
  engine::Stager stager_;
  std::vector<engine::Sequence> sequences_;
};

}  // namespace headway::bench
