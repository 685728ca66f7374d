#include "engine/copier.h"

#include <algorithm>

#include "base/parallel.h"
#include "os/limits.h"

namespace headway::engine {
namespace {

/// Enough to fill the bus, though each also takes the faults of fresh memory.
constexpr int kMostThreads = 8;

size_t total_bytes(std::span<const std::span<std::byte>> parts) {
  size_t total = 0;
  for (const std::span<std::byte> part : parts) total += part.size();
  return total;
}

Blob room_for(std::span<const std::span<std::byte>> parts) {
  return std::make_shared<os::HugeMemory>(total_bytes(parts));
}

int pages_of(const Sequence& sequence) { return ceil_div(sequence.length(), ops::kPagePositions); }

/// Only a full page stays as it is.
void note_saved(Sequence& sequence, std::span<const Blob> pages) {
  sequence.saved_pages.assign(pages.begin(), pages.begin() + sequence.length() / ops::kPagePositions);
}

Blob saved_page(const Sequence& sequence, int page) {
  return page < std::ssize(sequence.saved_pages) ? sequence.saved_pages[page].lock() : nullptr;
}

}  // namespace

Copier::Copier(const LoadedModel& loaded)
    : loaded_(loaded),
      model_(loaded.model()),
      device_(loaded.device()),
      threads_(std::min(os::usable_cores(), kMostThreads)) {}

Checkpoint Copier::save_rings(const Sequence& sequence) const {
  const auto parts = ring_parts(sequence);
  Checkpoint made{sequence.length(), sequence.committed(), room_for(parts)};
  std::vector<Piece> pieces;
  pair_up(parts, made.rings, pieces);
  save(pieces);
  return made;
}

void Copier::restore_rings(const Sequence& sequence, const Checkpoint& checkpoint) const {
  std::vector<Piece> pieces;
  pair_up(ring_parts(sequence), checkpoint.rings, pieces);
  restore(pieces);
}

std::vector<Blob> Copier::save_pages(Sequence& sequence) const {
  std::vector<Blob> pages;
  std::vector<Piece> pieces;
  for (int page = 0; page < pages_of(sequence); ++page) {
    if (pages.emplace_back(saved_page(sequence, page))) continue;
    const auto parts = page_parts(sequence, page);
    pages.back() = room_for(parts);
    pair_up(parts, pages.back(), pieces);
  }
  save(pieces);
  note_saved(sequence, pages);
  return pages;
}

void Copier::restore_pages(Sequence& sequence, std::span<const Blob> pages) const {
  std::vector<Piece> pieces;
  for (int page = 0; page < pages_of(sequence); ++page) {
    if (saved_page(sequence, page) != pages[page]) pair_up(page_parts(sequence, page), pages[page], pieces);
  }
  restore(pieces);
  note_saved(sequence, pages);
  device_.upload(model_.texts.of(sequence.index()), std::as_bytes(sequence.tokens().first(sequence.length())));
}

size_t Copier::bytes_of(const Sequence& sequence) const {
  size_t page_bytes = 0;
  for (const models::PagedArray& array : model_.paged) page_bytes += array.page_bytes;
  return total_bytes(ring_parts(sequence)) + page_bytes * pages_of(sequence);
}

std::vector<std::span<std::byte>> Copier::ring_parts(const Sequence& sequence) const {
  std::vector<std::span<std::byte>> parts;
  const int end = sequence.length();
  for (const auto& [first, slot_bytes, slots, reach] : model_.rings) {
    std::byte* const own = first + slot_bytes * slots * sequence.index();
    for (int position = reach ? std::max(0, end - *reach) : sequence.committed(); position < end;) {
      const int slot = position % slots;
      const int count = std::min(end - position, slots - slot);
      parts.emplace_back(own + slot * slot_bytes, count * slot_bytes);
      position += count;
    }
  }
  return parts;
}

std::vector<std::span<std::byte>> Copier::page_parts(const Sequence& sequence, int page) const {
  const size_t place =
      model_.page_table != nullptr ? sequence.pages[page] : sequence.index() * model_.pages.per_sequence + page;
  std::vector<std::span<std::byte>> parts;
  parts.reserve(model_.paged.size());
  for (const auto& [first, bytes] : model_.paged) parts.emplace_back(loaded_.locate(first) + place * bytes, bytes);
  return parts;
}

void Copier::pair_up(std::span<const std::span<std::byte>> parts, const Blob& blob, std::vector<Piece>& pieces) {
  std::byte* in_ram = blob->bytes().data();
  for (const std::span<std::byte> part : parts) {
    pieces.push_back({part.data(), {in_ram, part.size()}});
    in_ram += part.size();
  }
}

void Copier::save(std::span<const Piece> pieces) const {
  parallel_for(pieces.size(), threads_, [&](size_t i) { device_.download(pieces[i].in_ram, pieces[i].on_device); });
}

void Copier::restore(std::span<const Piece> pieces) const {
  parallel_for(pieces.size(), threads_, [&](size_t i) { device_.upload(pieces[i].on_device, pieces[i].in_ram); });
}

}  // namespace headway::engine
