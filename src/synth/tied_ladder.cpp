#include "synth/tied_ladder.h"

#include <algorithm>
#include <cmath>

#include "synth/ladder.h"

namespace headway::synth {
namespace {

constexpr float kCopyGain = 32;  // drowns the token's own code
constexpr float kOpenGate = 4;   // where gelu(x) is x
constexpr float kTailLogit = 4;  // what a tail of ones adds to a logit

/// The logit that the soft cap turns into `capped`.
float uncapped(float capped) { return kGemmaLogitCap * std::atanh(capped / kGemmaLogitCap); }

}  // namespace

TiedLadder::TiedLadder(const Preset& preset, Seed seed)
    : vocabulary_(preset.vocabulary),
      last_layer_(preset.layers - 1),
      width_(preset.width),
      code_width_(preset.width * 3 / 8),
      code_seed_(seed.branch(0)),
      noise_seed_(seed.branch(1)) {}

bool TiedLadder::writes(std::string_view role, int layer) const {
  if (role == "token_embd" || role == "output_norm") return true;
  return layer == last_layer_ &&
         (role == "ffn_gate" || role == "ffn_up" || role == "ffn_down" || role == "post_ffw_norm");
}

void TiedLadder::write_row(std::string_view role, int index, std::span<float> row) const {
  if (role == "token_embd") return embedding_row(index, row);
  const int signs = code_width_ - kTailWidth;
  // A norm leaves the values of a row that is nothing but a code this large.
  const float normed = std::sqrt(static_cast<float>(width_) / static_cast<float>(code_width_));
  std::ranges::fill(row, 0.0F);
  if (role == "output_norm") {
    std::ranges::fill(row.first(signs), uncapped(kRungLogit) / normed / static_cast<float>(signs));
    std::ranges::fill(row.subspan(signs, kTailWidth), kTailLogit / normed / kTailWidth);
  } else if (role == "post_ffw_norm") {
    std::ranges::fill(row, kCopyGain * std::sqrt(static_cast<float>(width_)) / normed);
  } else if (role == "ffn_gate") {
    std::ranges::fill(row.subspan(code_width_ + signs, kTailWidth), kOpenGate / kTailWidth);
  } else if (index < code_width_) {
    row[role == "ffn_up" ? code_width_ + index : index] = 1;
  }
}

void TiedLadder::embedding_row(Token token, std::span<float> row) const {
  const auto write_code = [&](int rung, float tail, std::span<float> code) {
    write_signs(code_seed_.branch(rung % vocabulary_.rungs()), 1, code.first(code_width_ - kTailWidth));
    std::ranges::fill(code.subspan(code_width_ - kTailWidth, kTailWidth), tail);
  };
  write_signs(noise_seed_.branch(token), 1, row);
  const int rung = vocabulary_.rung_of(token);
  write_code(rung + 1, 1, row.subspan(code_width_));
  if (!vocabulary_.is_word(token)) return;
  write_code(rung, (uncapped(kRungLogit + sibling_bonus(token)) - uncapped(kRungLogit)) / kTailLogit, row);
}

}  // namespace headway::synth
