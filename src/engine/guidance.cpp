#include "engine/guidance.h"

#include <algorithm>

#include "base/error.h"

namespace headway::engine {

void Guidance::write_mask(std::optional<Token> newest, TokenMask mask) {
  newest_mask_ = mask;
  const int index = written_++;
  try {
    if (index == 0) guide_ = make_guide_();
    if (guide_ && newest) guide_->accept(*newest);
    if (guide_) return guide_->fill(mask);
  } catch (const std::exception& error) {
    guide_.reset();
    const std::lock_guard lock(mutex_);
    failure_ = {index, error.what()};
  }
  std::ranges::fill(mask, ~0U);
}

void Guidance::check(int index) const {
  const std::lock_guard lock(mutex_);
  if (failure_ && failure_->index <= index) fail("{}", failure_->cause);
}

}  // namespace headway::engine
