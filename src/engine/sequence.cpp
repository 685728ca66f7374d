#include "engine/sequence.h"

#include <algorithm>
#include <utility>

namespace headway::engine {
namespace {

/// Replaying a few logged rows costs a step less than storing the recurrent state does.
constexpr int kRowsToCommit = 4;

}  // namespace

std::vector<Token> Sequence::with_lead(int first, int end) const {
  return {tokens_.begin() + std::max(0, first - models::kMaxNgram), tokens_.begin() + end};
}

bool Sequence::can_return_to(const models::Model& model, int position) const {
  if (position == 0 || position == length_) return true;
  return !model.recurrent && position >= floor_ && std::max(furthest_, length_) - position <= model.rewind;
}

int Sequence::reusable(const models::Model& model, int common) const {
  if (can_return_to(model, common)) return common;
  const Checkpoint* checkpoint = last_within(checkpoints, common);
  return checkpoint != nullptr ? checkpoint->position : 0;
}

void Sequence::restart(int kept, std::span<const Token> prompt) {
  tokens_.assign(prompt.begin(), prompt.end());
  prompt_length_ = static_cast<int>(prompt.size());
  furthest_ = kept == 0 ? 0 : std::max(furthest_, length_);
  length_ = posted_tokens = kept;
  committed_ = std::min(committed_, kept);
  floor_ = std::min(floor_, kept);
  std::erase_if(checkpoints, [&](const Checkpoint& each) { return each.position > kept; });
  saved_pages.resize(std::min<size_t>(saved_pages.size(), kept / ops::kPagePositions));
}

void Sequence::resume_at(std::vector<Checkpoint> earlier) {
  checkpoints = std::move(earlier);
  committed_ = checkpoints.back().committed;
  furthest_ = floor_ = checkpoints.back().position;
}

ops::Part Sequence::advance(int rows, ops::Phase phase, int drafts) {
  const int sure = length_ - drafts_;
  const bool leaves_room = length_ + rows - committed_ <= ops::kLogRows - ops::kMaxStepRows;  // for the next step
  const bool commits = phase == ops::Phase::prefill || sure - committed_ >= kRowsToCommit || !leaves_room;
  const ops::Part part{.sequence = index_,
                       .position = sure,
                       .rows = rows,
                       .committed = committed_,
                       .acknowledged = commits ? sure : committed_,
                       .follows = drafts_ > 0 ? 1 : 0};
  committed_ = phase == ops::Phase::prefill ? sure + rows : part.acknowledged;
  length_ += rows;
  drafts_ += drafts;
  return part;
}

void Sequence::settle(int drafts, int accepted) {
  drafts_ -= drafts;
  length_ -= drafts - accepted;
}

void Sequence::take_back() {
  length_ = std::max(committed_, static_cast<int>(tokens_.size()) - 1);
  drafts_ = 0;
}

}  // namespace headway::engine
