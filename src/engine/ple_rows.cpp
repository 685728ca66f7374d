#include "engine/ple_rows.h"

#include <utility>

namespace headway::engine {

std::optional<PleReader> PleReader::of(const LoadedModel& loaded) {
  const auto& ple = loaded.model().ple;
  if (!ple) return std::nullopt;
  return PleReader{ple->hasher, *loaded.table()};
}

void PleReader::read(std::span<const Stretch> stretches, std::byte* out) const {
  std::vector<std::int32_t> rows;
  for (const auto& [tokens, needed] : stretches) {
    for (size_t position = tokens.size() - needed; position < tokens.size(); ++position) {
      rows.resize(rows.size() + hasher.rows_per_token());
      hasher.hash(tokens, position, &rows[rows.size() - hasher.rows_per_token()]);
    }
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
    device_.raise(*order.target.ple_ready, order.target_serial + (filled ? 0 : ops::kAborted));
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
    reader_.read(order.stretches, order.target.ple_rows);
    return true;
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    error_ = error.what();
    return false;
  }
}

}  // namespace headway::engine
