#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "cpu/pool.h"
#include "cpu/simd/kernels.h"
#include "experts/filler.h"

namespace headway::experts {

/// The threads that answer the device's calls: they multiply the host's share of missed experts, and stage those that
/// the device cannot read. They make no call that could wait for the device.
class Crew {
 public:
  /// `loads` has each layer's, with the host's addresses for its sources. If those `may_be_on_disk`, their pages are
  /// advised before they are read.
  Crew(ops::Device& device, std::span<const ops::LoadExperts> loads, int threads, bool may_be_on_disk);

  /// The crew polls for calls while it is on duty, which it is at first, and sleeps otherwise.
  void set_on_duty(bool on_duty);

  /// With the device idle, waits until no more is written to the arena.
  void drain() { filler_.drain(); }

  /// Of weights, once for each call. Safe on any thread.
  [[nodiscard]] std::uint64_t multiplied_bytes() const { return multiplied_bytes_; }

 private:
  /// Some rows of one matrix of a miss, to multiply.
  struct Task {
    std::span<const std::byte> weights;
    int expert;
    int matrix;
    int first_row;
  };

  void run(const std::stop_token& stop);
  void answer(const ops::LoadExperts& load, std::uint32_t serial);
  void advise();
  void start_filling(const ops::LoadExperts& load);
  void plan(const ops::LoadExperts& load, int index);
  void await_inputs(int task);
  void multiply(const ops::LoadExperts& load, const Task& task, const std::byte* next, cpu::Scratch& own) const;

  ops::Device& device_;
  std::span<const ops::LoadExperts> loads_;
  const ops::ExpertDesk desk_;
  const bool may_be_on_disk_;
  cpu::Pool pool_;
  Filler filler_;

  // For the call in hand.
  std::vector<Task> tasks_;
  std::vector<ops::Transfer> stagings_;
  std::vector<ops::Transfer> fills_;
  std::vector<cpu::simd::InputGroup> inputs_;  // [rows][groups]
  std::atomic<bool> has_inputs_ = false;
  cpu::Bell inputs_rounded_;

  std::atomic<std::uint64_t> multiplied_bytes_ = 0;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool on_duty_ = true;
  std::jthread thread_;
};

}  // namespace headway::experts
