#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/bell.h"
#include "ops/device.h"

namespace headway::experts {

/// The thread that makes slots whole, by copying the rows that the host multiplied itself. It is apart from the crew,
/// since a copy may have to wait for the device, and the device waits for the crew.
class Filler {
 public:
  /// Raises `filled`, in the device's memory, as the slots are done. It sleeps only after `spin` without work: by the
  /// time that a sleeper starts a copy, the next layer needs the bus.
  Filler(ops::Device& device, std::uint64_t* filled, std::chrono::microseconds spin);
  Filler(const Filler&) = delete;
  Filler& operator=(const Filler&) = delete;
  ~Filler();

  /// The transfers for the next `slots` tickets. They may wait until `wake`, which can take a system call.
  void submit(std::span<const ops::Transfer> transfers, int slots);
  void wake() { changed_.ring(); }

  /// Waits until no copy is due or under way.
  void drain();

 private:
  void run();

  ops::Device& device_;
  std::uint64_t* filled_;
  std::chrono::microseconds spin_;
  std::mutex mutex_;  // keeps `due_` and `submitted_` in step
  std::vector<ops::Transfer> due_;
  std::atomic<std::uint64_t> submitted_ = 0;
  std::atomic<std::uint64_t> handled_ = 0;
  std::atomic<bool> dismissed_ = false;
  cpu::Bell changed_;
  std::jthread thread_;
};

}  // namespace headway::experts
