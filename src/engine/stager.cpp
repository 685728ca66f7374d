#include "engine/stager.h"

#include <utility>

namespace headway::engine {

Stager::Stager(ops::Device& device, std::optional<PleReader> ple)
    : device_(device), ple_(ple), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Stager::submit(Order order) {
  const std::lock_guard lock(mutex_);
  orders_.push_back(std::move(order));
  changed_.notify_one();
}

void Stager::supply(const Order& order) const {
  const Slot& target = order.target;
  if (ple_) ple_->read(order.stretches, target.ple_rows);
  device_.raise(*target.ple_ready, order.target_serial);
  for (size_t part = 0; part < order.guidances.size(); ++part) {
    if (order.guidances[part])
      order.guidances[part]->write_mask(order.stretches[part].tokens.back(), target.mask(part));
  }
  device_.raise(*target.masks_ready, order.target_serial);
}

std::optional<std::string> Stager::take_error() {
  const std::lock_guard lock(mutex_);
  return std::exchange(error_, std::nullopt);
}

void Stager::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !orders_.empty(); })) {
    Order order = std::move(orders_.front());
    orders_.pop_front();
    lock.unlock();
    if (!fill(order, stop)) {
      device_.raise(*order.target.ple_ready, order.target_serial + ops::kAborted);
      device_.raise(*order.target.masks_ready, order.target_serial + ops::kAborted);
    }
    order.guidances.clear();  // outside the lock, since the last to let go of a grammar frees it
    lock.lock();
  }
}

bool Stager::fill(Order& order, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kGlance{100};
  ops::Wait wait = order.mailbox == nullptr ? ops::Wait::raised : ops::Wait::timed_out;
  while (wait == ops::Wait::timed_out && !stop.stop_requested()) {
    wait = device_.await(order.mailbox->flag, order.mailbox_serial, kGlance);
  }
  if (wait != ops::Wait::raised) return false;
  try {
    for (size_t part = 0; part < order.awaited.size(); ++part) {
      if (const auto row = order.awaited[part]) order.stretches[part].tokens.push_back(order.mailbox->tokens[*row]);
    }
    supply(order);
    return true;
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    error_ = error.what();
    return false;
  }
}

}  // namespace headway::engine
