#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "cpu/flags.h"
#include "cpu/pool.h"
#include "cpu/scratch.h"
#include "ops/ops.h"

namespace headway::cpu {

/// Runs programs in order on a thread of its own, which shares each stage with a pool. As on a GPU, a failure is final:
/// nothing runs after it. Destruction drops the work that has not begun.
class Queue {
 public:
  explicit Queue(int threads);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  void push(std::shared_ptr<const ops::Program> program);
  /// Waits until all work is done, then checks.
  void synchronize();
  /// Throws what a stage threw.
  void check();

  [[nodiscard]] int threads() const { return pool_.threads(); }
  [[nodiscard]] Flags& flags() { return flags_; }

 private:
  void drive(const std::stop_token& stop);
  void run(const ops::Program& program, const std::stop_token& stop);

  Flags flags_;
  Pool pool_;
  Scratch scratch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::shared_ptr<const ops::Program>> programs_;  // the first is running
  std::exception_ptr failure_;
  std::jthread driver_;
};

}  // namespace headway::cpu
