#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include <hwy/cache_control.h>

namespace headway::cpu {

/// Where threads wait for an atomic variable to change: spinning for a moment, then asleep.
class Bell {
 public:
  template <class Condition>
  void wait(std::chrono::microseconds spin, Condition is_met) {
    const auto deadline = std::chrono::steady_clock::now() + spin;
    while (std::chrono::steady_clock::now() < deadline) {
      if (is_met()) return;
      hwy::Pause();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, is_met);
    --sleepers_;
  }

  /// Call after the change.
  void ring() {
    if (sleepers_ == 0) return;
    // A sleeper holds the mutex from its last look until it sleeps.
    std::unique_lock(mutex_).unlock();
    changed_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

}  // namespace headway::cpu
