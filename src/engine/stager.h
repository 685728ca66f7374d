#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "engine/guidance.h"
#include "engine/lane.h"
#include "engine/ple_rows.h"
#include "ops/device.h"

namespace headway::engine {

/// Supplies steps with what only the host can make of their tokens: PLE rows, which a step needs early, and then masks,
/// which only its sampler needs. Its worker makes no call that could wait for the device, and sleeps while it has no
/// order.
class Stager {
 public:
  struct Order {
    std::vector<Stretch> stretches;                    // one for each part
    std::vector<std::shared_ptr<Guidance>> guidances;  // for each, or null
    std::vector<std::optional<int>> awaited;  // for each, the row of `mailbox` whose token is still to be appended
    const ops::Mailbox* mailbox = nullptr;    // of the step before, if any token is awaited
    std::uint32_t mailbox_serial = 0;
    Slot target;
    std::uint32_t target_serial = 0;
  };

  Stager(ops::Device& device, std::optional<PleReader> ple);

  /// Has the worker supply a step while it runs. The tokens may still be being sampled.
  void submit(Order order);
  /// Supplies a step whose tokens are all known, on this thread.
  void supply(const Order& order) const;

  /// Why rows could not be read since the last call, if so. The step that needed them was aborted.
  std::optional<std::string> take_error();

 private:
  void run(const std::stop_token& stop);
  bool fill(Order& order, const std::stop_token& stop);

  ops::Device& device_;
  std::optional<PleReader> ple_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Order> orders_;
  std::optional<std::string> error_;
  std::jthread thread_;
};

}  // namespace headway::engine
