#include "cpu/flags.h"

namespace headway::cpu {

void Flags::raise(ops::Flag& flag, std::uint32_t value) {
  {
    const std::scoped_lock lock(mutex_);
    flag.value = value;
  }
  changed_.notify_all();
}

ops::Wait Flags::await(const ops::Flag& flag, std::uint32_t serial, std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, patience, [&] { return (flag.value & ~ops::kAborted) == serial || abandoned_; })) {
    return ops::Wait::timed_out;
  }
  return flag.value == serial ? ops::Wait::raised : ops::Wait::aborted;
}

void Flags::abandon() {
  {
    const std::scoped_lock lock(mutex_);
    abandoned_ = true;
  }
  changed_.notify_all();
}

}  // namespace headway::cpu
