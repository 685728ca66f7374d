#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/scratch.h"

namespace headway::cpu {

/// Shares loops between the thread that drives it and `threads - 1` helpers. A loop ends when its items are done, not
/// when every helper has looked in, so a helper without a core holds nobody up.
class Pool {
 public:
  /// The scratch is the item's own.
  using Work = std::function<void(int item, Scratch& own)>;

  /// Longer than the gap between two loops of a step, and about what it costs to put a thread to sleep and wake it.
  static constexpr std::chrono::microseconds kUsualSpin{100};

  /// A thread with nothing to do sleeps after `spin`.
  explicit Pool(int threads, std::chrono::microseconds spin = kUsualSpin);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] int threads() const { return static_cast<int>(helpers_.size()) + 1; }

  /// Does each item below `count` once, handing them out in order. Then rethrows an exception of theirs, if any.
  void for_each(int count, const Work& work);

 private:
  /// Where threads wait for an atomic variable to change: spinning for a moment, then asleep.
  class Bell {
   public:
    template <class Condition>
    void wait(std::chrono::microseconds spin, Condition is_met);
    /// Call after the change.
    void ring();

   private:
    std::atomic<int> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void help();
  void drain(Scratch& own);
  void dismiss();

  // Holding a ticket keeps the loop from ending, and so makes `work_` and `count_` safe to read.
  alignas(64) std::atomic<int> tickets_ = 0;
  const Work* work_ = nullptr;
  int count_ = 0;
  std::atomic<bool> dismissed_ = false;
  std::chrono::microseconds spin_;
  alignas(64) std::atomic<int> unfinished_ = 0;
  alignas(64) Bell started_;
  Bell finished_;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  Scratch drivers_own_;
  std::vector<std::jthread> helpers_;
};

}  // namespace headway::cpu
