#include "experts/filler.h"

#include <utility>

#include "base/log.h"

namespace headway::experts {

Filler::Filler(ops::Device& device, std::uint64_t* filled, std::chrono::microseconds spin)
    : device_(device), filled_(filled), spin_(spin), thread_([this] { run(); }) {}

Filler::~Filler() {
  dismissed_ = true;
  changed_.ring();
}

void Filler::submit(std::span<const ops::Transfer> transfers, int slots) {
  const std::lock_guard lock(mutex_);
  due_.insert(due_.end(), transfers.begin(), transfers.end());
  submitted_ += slots;
}

void Filler::drain() {
  changed_.wait({}, [this] { return handled_ == submitted_; });
}

void Filler::run() {
  bool has_failed = false;  // the device then leaves the unfilled slots alone, and soon copies every miss whole
  while (true) {
    changed_.wait(spin_, [&] { return handled_ < submitted_ || dismissed_; });
    if (handled_ == submitted_) return;
    std::unique_lock lock(mutex_);
    const std::vector<ops::Transfer> transfers = std::exchange(due_, {});
    const std::uint64_t ticket = submitted_;
    lock.unlock();
    try {
      if (!has_failed) device_.copy_aside(transfers, filled_, ticket);
    } catch (const std::exception& error) {
      log::error("the CPU no longer shares in missed experts: {}", error.what());
      has_failed = true;
    }
    handled_ = ticket;
    changed_.ring();
  }
}

}  // namespace headway::experts
