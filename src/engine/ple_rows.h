#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "engine/programs.h"
#include "ops/device.h"
#include "tables/table.h"

namespace headway::engine {

/// Reads tokens' rows from the PLE table.
struct PleReader {
  const tables::NgramHasher& hasher;
  const tables::Table& table;

  /// Writes the rows of `tokens[first]` and of all after it. The tokens before those give the n-grams their start.
  void read(std::span<const Token> tokens, size_t first, std::byte* out) const;
};

/// The worker that supplies a queued step with the PLE rows of a token that is still being sampled. It makes no call
/// that could wait for the device, and sleeps while it has no order.
class Stager {
 public:
  struct Order {
    std::vector<Token> before;  // the last few tokens before the awaited one
    const ops::Mailbox* mailbox = nullptr;
    std::uint32_t serial = 0;  // of the step that samples the token; the next one is waiting for the rows
    Slot target;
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
