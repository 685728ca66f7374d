#include "cpu/scratch.h"

#include <algorithm>
#include <utility>

#include "base/portable.h"
#include "cpu/caches.h"

namespace headway::cpu {
namespace {

constexpr size_t kSmallestChunk = size_t{2} << 20;

}  // namespace

std::byte* Scratch::take_bytes(size_t bytes) {
  bytes = round_up(bytes, kCacheLine);
  const size_t size = chunks_.empty() ? 0 : chunks_.back().bytes().size();
  if (chunks_.empty() || used_ + bytes > size) {
    chunks_.emplace_back(std::max(kSmallestChunk, 2 * (size + bytes)));
    used_ = 0;
  }
  return chunks_.back().bytes().data() + std::exchange(used_, used_ + bytes);
}

void Scratch::reset() {
  if (chunks_.size() > 1) chunks_.erase(chunks_.begin(), chunks_.end() - 1);
  used_ = 0;
}

}  // namespace headway::cpu
