#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "engine/lane.h"
#include "engine/loaded_model.h"
#include "ops/device.h"
#include "tables/table.h"

namespace headway::engine {

/// Consecutive tokens whose PLE rows are needed, after a few that give the n-grams their start.
struct Stretch {
  std::vector<Token> tokens;
  size_t needed = 1;
};

/// Reads tokens' rows from the PLE table.
struct PleReader {
  const tables::NgramHasher& hasher;
  const tables::Table& table;

  /// Nothing if the model has no table.
  static std::optional<PleReader> of(const LoadedModel& loaded);

  /// Writes the rows of one stretch after another.
  void read(std::span<const Stretch> stretches, std::byte* out) const;
};

/// The worker that supplies a queued step with the PLE rows of tokens that may still be being sampled. It makes no call
/// that could wait for the device, and sleeps while it has no order.
class Stager {
 public:
  struct Order {
    std::vector<Stretch> stretches;           // one for each part
    std::vector<std::optional<int>> awaited;  // for each, the row of `mailbox` whose token is still to be appended
    const ops::Mailbox* mailbox = nullptr;    // of the step before, if any token is awaited
    std::uint32_t mailbox_serial = 0;
    Slot target;
    std::uint32_t target_serial = 0;
  };

  Stager(ops::Device& device, PleReader reader);

  void submit(Order order);

  /// Why rows could not be read since the last call, if so. The step that needed them was aborted.
  std::optional<std::string> take_error();

 private:
  void run(const std::stop_token& stop);
  bool fill(Order& order, const std::stop_token& stop);

  ops::Device& device_;
  PleReader reader_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Order> orders_;
  std::optional<std::string> error_;
  std::jthread thread_;
};

}  // namespace headway::engine
