#include "engine/archive.h"

#include <algorithm>
#include <unordered_set>

namespace headway::engine {
namespace {

/// A twig is wanted back after a side request, or never.
constexpr int kMostTwigs = 2;
constexpr size_t kMostConversations = 256;

/// Drops the checkpoint whose loss leaves the smallest gap, so that the rest stay spread out. The first, which ends the
/// system prompt, and the last two go last.
void thin(std::vector<Checkpoint>& checkpoints) {
  size_t least = 0;
  const auto gap = [&](size_t index) { return checkpoints[index + 1].position - checkpoints[index - 1].position; };
  for (size_t index = 1; index + 2 < checkpoints.size(); ++index) {
    if (least == 0 || gap(index) < gap(least)) least = index;
  }
  checkpoints.erase(checkpoints.begin() + static_cast<std::ptrdiff_t>(least));
}

}  // namespace

std::optional<Archive::Match> Archive::find(std::span<const Token> prompt) const {
  std::optional<Match> best;
  for (auto each = conversations_.begin(); each != conversations_.end(); ++each) {
    const int common = common_length(each->tokens, prompt);
    const Checkpoint* checkpoint = last_within(each->checkpoints, common);
    const int reusable = each->checkpoints.empty() ? common : checkpoint != nullptr ? checkpoint->position : 0;
    if (reusable > 0 && (!best || reusable >= best->reusable)) best = {each, common, reusable};
  }
  return best;
}

void Archive::add(Conversation conversation) {
  conversations_.push_back(std::move(conversation));
  if (std::ranges::count_if(conversations_, &Conversation::is_twig) > kMostTwigs) {
    conversations_.erase(std::ranges::find_if(conversations_, &Conversation::is_twig));
  }
  if (conversations_.size() > kMostConversations) conversations_.pop_front();
}

void Archive::trim(std::span<std::vector<Checkpoint>* const> of_sequences, size_t more_bytes) {
  for (std::vector<Checkpoint>* checkpoints : of_sequences) {
    while (checkpoints->size() > most_checkpoints_) thin(*checkpoints);
  }
  while (bytes(of_sequences) + more_bytes > budget_) {
    std::vector<Checkpoint>* longest =
        *std::ranges::max_element(of_sequences, {}, [](const auto* each) { return each->size(); });
    for (Conversation& each : conversations_) {
      if (each.checkpoints.size() >= longest->size()) longest = &each.checkpoints;
    }
    if (longest->size() > kFewCheckpoints) {
      thin(*longest);
    } else if (conversations_.empty()) {
      return;
    } else {
      conversations_.pop_front();
    }
  }
}

size_t Archive::bytes(std::span<std::vector<Checkpoint>* const> of_sequences) const {
  std::unordered_set<const os::HugeMemory*> seen;
  size_t total = 0;
  const auto count = [&](const Blob& blob) { total += seen.insert(blob.get()).second ? blob->bytes().size() : 0; };
  for (const std::vector<Checkpoint>* checkpoints : of_sequences)
    std::ranges::for_each(*checkpoints, count, &Checkpoint::rings);
  for (const Conversation& each : conversations_) {
    std::ranges::for_each(each.checkpoints, count, &Checkpoint::rings);
    std::ranges::for_each(each.pages, count);
  }
  return total;
}

}  // namespace headway::engine
