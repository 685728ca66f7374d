#pragma once

#include "base/token.h"
#include "gguf/metadata.h"

namespace headway::synth {

/// A stand-in's tokens: the 256 bytes, a ladder of words with four siblings on each rung, and four special ones.
class Vocabulary {
 public:
  static constexpr int kSiblings = 4;

  explicit Vocabulary(int size) : size_(size) {}

  [[nodiscard]] int rungs() const { return (end_of_text() - kFirstWord) / kSiblings; }
  [[nodiscard]] static Token word(int rung, int sibling) { return kFirstWord + rung * kSiblings + sibling; }
  [[nodiscard]] bool is_word(Token token) const { return token >= kFirstWord && token < end_of_text(); }
  [[nodiscard]] static int sibling_of(Token word) { return (word - kFirstWord) % kSiblings; }

  /// A token that is no word borrows a rung, so that any prompt leads onto the ladder.
  [[nodiscard]] int rung_of(Token token) const {
    return is_word(token) ? (token - kFirstWord) / kSiblings : token % rungs();
  }

  [[nodiscard]] Token end_of_text() const { return size_ - 4; }
  [[nodiscard]] Token end_of_turn() const { return size_ - 2; }

  /// Sets the `tokenizer.*` keys.
  void describe(gguf::Metadata& metadata) const;

 private:
  static constexpr Token kFirstWord = 256;

  int size_;
};

}  // namespace headway::synth
