#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

namespace headway::text {

/// A hash index into an array that the caller keeps. Unlike std::unordered_map it allocates once, which counts with
/// a quarter of a million entries.
class IndexTable {
 public:
  explicit IndexTable(size_t capacity) : slots_(std::bit_ceil(2 * capacity + 1)) {}

  void insert(std::uint64_t hash, int index) {
    size_t at = home(hash);
    while (slots_[at].tag != 0) at = next(at);
    slots_[at] = {tag(hash), index};
  }

  /// The index first inserted under `hash` for which `matches(index)` holds.
  template <class Predicate>
  std::optional<int> find(std::uint64_t hash, Predicate matches) const {
    for (size_t at = home(hash); slots_[at].tag != 0; at = next(at)) {
      if (slots_[at].tag == tag(hash) && matches(slots_[at].index)) return slots_[at].index;
    }
    return std::nullopt;
  }

 private:
  struct Slot {
    std::uint32_t tag = 0;  // 0 while empty
    int index = 0;
  };

  static std::uint32_t tag(std::uint64_t hash) { return static_cast<std::uint32_t>(hash) | 1U; }
  size_t home(std::uint64_t hash) const { return (hash >> 32) & (slots_.size() - 1); }
  size_t next(size_t at) const { return (at + 1) & (slots_.size() - 1); }

  std::vector<Slot> slots_;
};

}  // namespace headway::text
