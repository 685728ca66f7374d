#include "experts/filler.h"

#include <utility>

#include "base/log.h"

namespace headway::experts {

Filler::Filler(ops::Device& device, std::uint64_t* filled)
    : device_(device), filled_(filled), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Filler::submit(std::span<const ops::Transfer> transfers, int slots) {
  const std::lock_guard lock(mutex_);
  due_.insert(due_.end(), transfers.begin(), transfers.end());
  submitted_ += slots;
}

void Filler::drain() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return handled_ == submitted_; });
}

void Filler::run(const std::stop_token& stop) {
  bool has_failed = false;  // the device then leaves the unfilled slots alone, and soon copies every miss whole
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return handled_ < submitted_; })) {
    const std::vector<ops::Transfer> transfers = std::exchange(due_, {});
    const std::uint64_t ticket = submitted_;
    lock.unlock();
    try {
      if (!has_failed) device_.copy_aside(transfers, filled_, ticket);
    } catch (const std::exception& error) {
      log::error("the CPU no longer shares in missed experts: {}", error.what());
      has_failed = true;
    }
    lock.lock();
    handled_ = ticket;
    changed_.notify_all();
  }
}

}  // namespace headway::experts
