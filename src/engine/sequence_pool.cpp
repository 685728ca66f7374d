#include "engine/sequence_pool.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace headway::engine {

SequencePool::SequencePool(const LoadedModel& loaded)
    : model_(loaded.model()), device_(loaded.device()), free_pages_(pages_for(loaded.limits().context)) {
  for (int index = 0; index < loaded.limits().sequences; ++index) entries_.push_back({Sequence(index)});
  std::iota(free_pages_.rbegin(), free_pages_.rend(), 0);
}

bool SequencePool::can_take(size_t prompt_tokens) const {
  return std::ranges::count(entries_, State::idle, &Entry::state) > 0 && has_room(prompt_tokens);
}

Sequence& SequencePool::take(std::span<const Token> prompt, bool reuse_prefix) {
  // The last token is always computed, for its logits.
  const std::span known = prompt.first(reuse_prefix ? prompt.size() - 1 : 0);
  const auto merit = [&](const Entry& candidate) {
    const int reusable = candidate.state == State::idle ? candidate.sequence.reusable(model_, known) : -1;
    // A shared system prompt is not worth the loss of a long conversation.
    const int gain = candidate.sequence.is_continued_by(reusable) ? reusable : 0;
    return std::tuple(reusable >= 0, gain, clock_ - candidate.idle_since);
  };
  Entry& chosen = *std::ranges::max_element(entries_, {}, merit);
  chosen.state = State::running;
  chosen.sequence.restart(chosen.sequence.reusable(model_, known), prompt);
  resize(chosen.sequence, prompt.size());
  return chosen.sequence;
}

void SequencePool::give_back(Sequence& sequence) {
  Entry& own = entry(sequence);
  if (own.state == State::parked || sequence.length() == 0) return empty(own);
  resize(sequence, sequence.length());
  own.state = State::idle;
  own.idle_since = ++clock_;
}

bool SequencePool::extend(Sequence& sequence) { return resize(sequence, sequence.length() + 1); }

template <class Copy>
void SequencePool::for_each_piece(Entry& entry, const Copy& copy) const {
  std::byte* in_ram = entry.parked.data();
  for (const auto& [first, bytes] : model_.paged) {
    for (const std::int32_t page : entry.sequence.pages) {
      copy(first + page * bytes, std::span(in_ram, bytes));
      in_ram += bytes;
    }
  }
}

void SequencePool::park(Sequence& sequence) {
  Entry& own = entry(sequence);
  resize(sequence, sequence.length());
  size_t page_bytes = 0;
  for (const models::PagedArray& array : model_.paged) page_bytes += array.page_bytes;
  own.parked.resize(page_bytes * sequence.pages.size());
  for_each_piece(own, [&](const std::byte* on_device, std::span<std::byte> to) { device_.download(to, on_device); });
  resize(sequence, 0);
  own.state = State::parked;
}

void SequencePool::resume(Sequence& sequence) {
  Entry& own = entry(sequence);
  resize(sequence, sequence.length());
  for_each_piece(own, [&](std::byte* on_device, std::span<const std::byte> from) { device_.upload(on_device, from); });
  resize(sequence, sequence.tokens().size());
  own.parked = std::vector<std::byte>();
  own.state = State::running;
}

void SequencePool::allocate_host_logits(const Sequence& sequence) {
  entry(sequence).host_logits = device_.allocate_shared(round_up(model_.vocabulary, 4) * sizeof(float));
}

void SequencePool::clear() {
  for (Entry& each : entries_) empty(each);
}

size_t SequencePool::pages_for(size_t positions) const {
  return model_.page_table == nullptr ? 0 : ceil_div<size_t>(positions, ops::kPagePositions);
}

bool SequencePool::has_room(size_t positions) const {
  size_t available = free_pages_.size();
  size_t wanted = pages_for(positions);
  for (const Entry& each : entries_) {
    if (each.state == State::idle) available += each.sequence.pages.size();
    if (each.state == State::running) wanted += pages_for(1);
  }
  return wanted <= available;
}

bool SequencePool::resize(Sequence& sequence, size_t positions) {
  const size_t wanted = pages_for(positions);
  for (; sequence.pages.size() > wanted; sequence.pages.pop_back()) free_pages_.push_back(sequence.pages.back());
  sequence.posted_pages = std::min(sequence.posted_pages, static_cast<int>(wanted));

  const auto is_kept = [](const Entry& each) { return each.state != State::idle || each.sequence.pages.empty(); };
  while (sequence.pages.size() < wanted) {
    if (free_pages_.empty()) {
      Entry& oldest = *std::ranges::min_element(
          entries_, {}, [&](const Entry& each) { return std::pair(is_kept(each), each.idle_since); });
      if (is_kept(oldest)) return false;
      empty(oldest);
    }
    sequence.pages.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  return true;
}

void SequencePool::empty(Entry& entry) {
  free_pages_.insert(free_pages_.end(), entry.sequence.pages.begin(), entry.sequence.pages.end());
  entry = {.sequence = Sequence(entry.sequence.index()), .host_logits = std::move(entry.host_logits)};
}

}  // namespace headway::engine
