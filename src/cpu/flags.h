#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "ops/device.h"

namespace headway::cpu {

/// Raises flags and waits for them, asleep. Safe on any thread.
class Flags {
 public:
  void raise(ops::Flag& flag, std::uint32_t value);
  ops::Wait await(const ops::Flag& flag, std::uint32_t serial, std::chrono::milliseconds patience);

  /// For when no more work will run: from now on, a wait for a flag that is not yet raised ends as aborted.
  void abandon();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool abandoned_ = false;
};

}  // namespace headway::cpu
