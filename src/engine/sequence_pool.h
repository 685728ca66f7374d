#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/loaded_model.h"
#include "engine/sequence.h"

namespace headway::engine {

/// Lends sequences to requests and, if the cache is unified, its pages to sequences. An idle sequence keeps its state
/// for a later request to continue, until the sequence or its pages are needed.
class SequencePool {
 public:
  explicit SequencePool(const LoadedModel& loaded);

  /// Whether there is an idle sequence, and room for a prompt without crowding the others out.
  [[nodiscard]] bool can_take(size_t prompt_tokens) const;
  /// Lends the sequence that suits `prompt` best, cut back to what it can reuse.
  Sequence& take(std::span<const Token> prompt, bool reuse_prefix);
  void give_back(Sequence& sequence);

  /// Gives a sequence pages for its next step, if there are any.
  [[nodiscard]] bool extend(Sequence& sequence);

  [[nodiscard]] bool is_parked(const Sequence& sequence) const { return entry(sequence).state == State::parked; }
  [[nodiscard]] bool can_resume(const Sequence& sequence) const { return has_room(sequence.tokens().size()); }

  // These need an idle device.
  /// Moves a sequence's pages to RAM, so that others can go on.
  void park(Sequence& sequence);
  void resume(Sequence& sequence);
  /// Allocates shared memory for the sequence's logits, which it then keeps.
  void allocate_host_logits(const Sequence& sequence);

  /// Null until it has been allocated.
  [[nodiscard]] float* host_logits(const Sequence& sequence) const {
    return reinterpret_cast<float*>(entry(sequence).host_logits.get());
  }

  /// Makes every sequence idle and empty.
  void clear();

 private:
  enum class State : std::uint8_t { idle, running, parked };

  struct Entry {
    Sequence sequence;
    State state = State::idle;
    std::uint64_t idle_since = 0;  // 0 if it is empty
    std::vector<std::byte> parked;
    ops::Buffer host_logits;
  };

  [[nodiscard]] Entry& entry(const Sequence& sequence) { return entries_[sequence.index()]; }
  [[nodiscard]] const Entry& entry(const Sequence& sequence) const { return entries_[sequence.index()]; }
  [[nodiscard]] size_t pages_for(size_t positions) const;
  [[nodiscard]] bool has_room(size_t positions) const;
  bool resize(Sequence& sequence, size_t positions);
  void empty(Entry& entry);

  /// Calls `copy(on the device, in RAM)` for each piece of a sequence's pages.
  template <class Copy>
  void for_each_piece(Entry& entry, const Copy& copy) const;

  const models::Model& model_;
  ops::Device& device_;
  std::vector<Entry> entries_;
  std::vector<std::int32_t> free_pages_;
  std::uint64_t clock_ = 0;
};

}  // namespace headway::engine
