#pragma once

#include <mutex>

#include "engine/status.h"

namespace headway::engine {

/// Counts that the engine's thread keeps and any thread reads.
class Tally {
 public:
  template <class Change>
  void update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change(counts_);
  }

  [[nodiscard]] StepCounts read() const {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

 private:
  mutable std::mutex mutex_;
  StepCounts counts_;
};

}  // namespace headway::engine
