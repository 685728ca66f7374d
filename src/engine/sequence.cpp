#include "engine/sequence.h"

#include <algorithm>

namespace headway::engine {

std::vector<Token> Sequence::with_lead(int first, int end) const {
  return {tokens_.begin() + std::max(0, first - models::kMaxNgram), tokens_.begin() + end};
}

int Sequence::reusable(const models::Model& model, std::span<const Token> prompt) const {
  const std::span computed = tokens().first(length_);
  const auto common = static_cast<int>(std::ranges::mismatch(computed, prompt).in1 - computed.begin());
  return (model.recurrent && common < length_) || std::max(furthest_, length_) - common > model.rewind ? 0 : common;
}

void Sequence::restart(int kept, std::span<const Token> prompt) {
  tokens_.assign(prompt.begin(), prompt.end());
  prompt_length_ = static_cast<int>(prompt.size());
  furthest_ = kept == 0 ? 0 : std::max(furthest_, length_);
  length_ = posted_tokens = kept;
  committed_ = std::min(committed_, kept);
}

ops::Part Sequence::advance(int rows, ops::Phase phase) {
  const ops::Part part{
      .sequence = index_, .position = length_, .rows = rows, .committed = committed_, .acknowledged = length_};
  committed_ = phase == ops::Phase::prefill ? length_ + rows : length_;
  length_ += rows;
  return part;
}

}  // namespace headway::engine
