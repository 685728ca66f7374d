#pragma once

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "engine/saved.h"

namespace headway::engine {

/// A conversation that no sequence holds any longer.
struct Conversation {
  std::vector<Token> tokens;  // that are computed
  std::vector<Blob> pages;
  std::vector<Checkpoint> checkpoints;  // none if the model has no rings
  bool is_twig = false;                 // only its last answer did not go on in another conversation
};

/// Keeps conversations in RAM, and holds them and the sequences' checkpoints to one budget.
class Archive {
 public:
  /// Whatever the budget, a sequence may keep this many: one for each of a prompt's marks.
  static constexpr size_t kFewCheckpoints = 4;

  Archive(size_t budget_bytes, size_t most_checkpoints) : budget_(budget_bytes), most_checkpoints_(most_checkpoints) {}

  [[nodiscard]] bool could_hold(size_t bytes) const { return bytes <= budget_; }
  [[nodiscard]] bool keeps_checkpoints() const { return most_checkpoints_ > 0; }

  struct Match {
    std::list<Conversation>::const_iterator conversation;
    int common = 0;  // tokens
    int reusable = 0;
  };

  /// The conversation of which `prompt` can reuse most, if any has anything.
  [[nodiscard]] std::optional<Match> find(std::span<const Token> prompt) const;
  void add(Conversation conversation);
  void erase(const Match& match) { conversations_.erase(match.conversation); }
  void clear() { conversations_.clear(); }

  /// Gives up what is worth least, here and among the checkpoints of the sequences, until `more_bytes` fit too.
  void trim(std::span<std::vector<Checkpoint>* const> of_sequences, size_t more_bytes = 0);
  [[nodiscard]] size_t bytes(std::span<std::vector<Checkpoint>* const> of_sequences) const;

 private:
  size_t budget_;
  size_t most_checkpoints_;
  std::list<Conversation> conversations_;  // the oldest first
};

}  // namespace headway::engine
