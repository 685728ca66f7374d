#pragma once

#include <span>
#include <string_view>

#include "synth/presets.h"
#include "synth/seed.h"
#include "synth/vocabulary.h"

namespace headway::synth {

/// The weights that make Gemma climb the ladder, although its head is its embedding (docs/stand-ins.md).
///
/// An embedding is `own code | next rung's code | noise`. The last feed-forward block copies the second part over the
/// first, many times as large, and the output norm lets only the first through to the head.
class TiedLadder {
 public:
  TiedLadder(const Preset& preset, Seed seed);

  /// Whether the ladder decides the tensor's values. `role` is its name without "blk.N." and ".weight".
  [[nodiscard]] bool writes(std::string_view role, int layer) const;
  void write_row(std::string_view role, int index, std::span<float> row) const;

 private:
  void embedding_row(Token token, std::span<float> row) const;

  Vocabulary vocabulary_;
  int last_layer_;
  int width_;
  int code_width_;
  Seed code_seed_;
  Seed noise_seed_;
};

}  // namespace headway::synth
