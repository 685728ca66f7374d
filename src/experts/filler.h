#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "ops/device.h"

namespace headway::experts {

/// The thread that makes slots whole, by copying the rows that the host multiplied itself. It is apart from the crew,
/// since a copy may have to wait for the device, and the device waits for the crew.
class Filler {
 public:
  /// Raises `filled`, in the device's memory, as the slots are done.
  Filler(ops::Device& device, std::uint64_t* filled);

  /// The transfers for the next `slots` tickets. They may wait until `wake`, which takes a system call.
  void submit(std::span<const ops::Transfer> transfers, int slots);
  void wake() { changed_.notify_all(); }

  /// Waits until no copy is due or under way.
  void drain();

 private:
  void run(const std::stop_token& stop);

  ops::Device& device_;
  std::uint64_t* filled_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<ops::Transfer> due_;
  std::uint64_t submitted_ = 0;
  std::uint64_t handled_ = 0;
  std::jthread thread_;
};

}  // namespace headway::experts
