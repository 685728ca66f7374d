#include "engine/ple_rows.h"

#include <utility>

namespace headway::engine {

void PleReader::read(std::span<const Token> tokens, size_t first, std::byte* out) const {
  std::vector<std::int32_t> rows((tokens.size() - first) * hasher.rows_per_token());
  for (size_t position = first; position < tokens.size(); ++position) {
    hasher.hash(tokens, position, &rows[(position - first) * hasher.rows_per_token()]);
  }
  table.gather(rows, out);
}

Stager::Stager(ops::Device& device, PleReader reader)
    : device_(device), reader_(reader), thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Stager::submit(Order order) {
  const std::lock_guard lock(mutex_);
  orders_.push_back(std::move(order));
  changed_.notify_one();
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
    const bool filled = fill(order, stop);
    device_.raise(*order.target.ple_ready, next_serial(order.serial) + (filled ? 0 : ops::kAborted));
    lock.lock();
  }
}

bool Stager::fill(Order& order, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kGlance{100};
  ops::Wait wait = ops::Wait::timed_out;
  while (wait == ops::Wait::timed_out && !stop.stop_requested()) {
    wait = device_.await(order.mailbox->flag, order.serial, kGlance);
  }
  if (wait != ops::Wait::raised) return false;
  try {
    order.before.push_back(order.mailbox->tokens[0]);
    reader_.read(order.before, order.before.size() - 1, order.target.ple_rows);
    return true;
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    error_ = error.what();
    return false;
  }
}

}  // namespace headway::engine
