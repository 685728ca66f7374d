#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/bell.h"
#include "cpu/scratch.h"

namespace headway::cpu {

/// Shares loops between the thread that drives it and `threads - 1` helpers. Each works through a run of neighbouring
/// items, and then takes what the others have left, from the far end. A loop ends when its items are done, not when
/// every helper has looked in, so a helper without a core holds nobody up.
class Pool {
 public:
  struct Turn {
    int item;
    bool is_followed;  // by the next item, on this thread, unless another gets there first
    Scratch& own;      // for this item alone
  };
  using Work = std::function<void(const Turn&)>;

  /// Longer than the gap between two loops of a step, and about what it costs to put a thread to sleep and wake it.
  static constexpr std::chrono::microseconds kUsualSpin{100};

  /// A thread with nothing to do sleeps after `spin`.
  explicit Pool(int threads, std::chrono::microseconds spin = kUsualSpin);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  [[nodiscard]] int threads() const { return static_cast<int>(shares_.size()); }

  /// Does each item below `count` once. Then rethrows an exception of theirs, if any.
  void for_each_turn(int count, const Work& work);

  /// The same with `work(item, own)`.
  template <class Function>
  void for_each(int count, const Function& work) {
    for_each_turn(count, [&](const Turn& turn) { work(turn.item, turn.own); });
  }

 private:
  struct alignas(8) Items {
    int begin = 0;
    int end = 0;
  };

  /// What nobody has taken of a thread's run.
  struct alignas(64) Share {
    std::atomic<Items> left;
  };

  void help(int thread);
  void drain(int thread, Scratch& own);
  void take(const Turn& turn);
  void dismiss();

  // Holding an item keeps the loop from ending, and so makes `work_` safe to read.
  alignas(64) std::atomic<unsigned> loops_ = 0;
  const Work* work_ = nullptr;
  std::vector<Share> shares_;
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
