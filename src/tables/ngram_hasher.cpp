#include "tables/ngram_hasher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace headway::tables {

NgramHasher::NgramHasher(NgramConstants constants) : constants_(std::move(constants)) {
  constexpr std::uint64_t kMaxRows = std::uint64_t{1} << 31;
  const size_t longest = constants_.multipliers.size();
  const size_t heads = constants_.head_sizes.size();
  if (longest < 2 || heads == 0 || heads % (longest - 1) != 0 || constants_.head_offsets.size() != heads) {
    fail("the PLE hash has {} multipliers, {} head sizes and {} head offsets, which do not fit together", longest,
         heads, constants_.head_offsets.size());
  }
  for (size_t head = 0; head < heads; ++head) {
    const std::uint64_t size = constants_.head_sizes[head];
    const std::uint64_t offset = constants_.head_offsets[head];
    if (size == 0 || size > kMaxRows || offset > kMaxRows - size) {
      fail("PLE head {} has {} rows from row {}; it needs at least one, and all below {}", head, size, offset,
           kMaxRows);
    }
    rows_needed_ = std::max(rows_needed_, offset + size);
  }
}

NgramHasher NgramHasher::by_token(int vocabulary) {
  // A bigram hash that gives the earlier token no weight.
  return NgramHasher(
      {.multipliers = {1, 0}, .head_sizes = {static_cast<std::uint64_t>(vocabulary)}, .head_offsets = {0}});
}

void NgramHasher::hash(std::span<const Token> tokens, size_t position, std::int32_t* rows) const {
  const auto& [multipliers, sizes, offsets, boundary] = constants_;
  const size_t heads_per_length = sizes.size() / (multipliers.size() - 1);
  std::uint64_t mixed = static_cast<std::uint64_t>(tokens[position]) * multipliers[0];
  bool hidden = false;
  for (size_t back = 1, head = 0; back < multipliers.size(); ++back) {
    hidden = hidden || back > position || tokens[position - back] == boundary;
    mixed ^= static_cast<std::uint64_t>(hidden ? boundary : tokens[position - back]) * multipliers[back];
    for (; head < back * heads_per_length; ++head) {
      rows[head] = static_cast<std::int32_t>(offsets[head] + mixed % sizes[head]);
    }
  }
}

}  // namespace headway::tables
