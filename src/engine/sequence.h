#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "engine/loaded_model.h"
#include "engine/ple_rows.h"
#include "engine/programs.h"
#include "engine/status.h"

namespace headway::engine {

/// The step pipeline of one sequence: it queues passes on the device, and keeps count of what they have done.
///
/// Each pass that samples is answered by one `receive`. A decode step may be queued before the token that it takes has
/// been received, if overlap is on, but no more than that one. Queueing a pass acknowledges the rows before it, so only
/// the newest step can be taken back, and that takes no work on the device.
class Sequence {
 public:
  Sequence(const LoadedModel& loaded, bool overlap);
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  ~Sequence();

  /// Positions that are computed or queued.
  [[nodiscard]] int length() const { return length_; }
  [[nodiscard]] int capacity() const { return loaded_.limits().context; }
  [[nodiscard]] bool overlaps() const { return overlap_; }
  [[nodiscard]] bool stages_inputs() const { return stager_ != nullptr; }
  /// Safe on any thread.
  [[nodiscard]] StepCounts counts() const { return {queued_, discarded_, graph_launches_, graphs_recorded_}; }

  /// Cuts the sequence back to as much of `prompt` as its state allows, and returns the length that is left.
  int keep_prefix(std::span<const Token> prompt);

  /// Queues one pass over tokens that the host knows; with `sampling`, it and the steps after it sample a token.
  /// The rows are read from the PLE table while the pass before still runs.
  void append(std::span<const Token> tokens, const std::optional<ops::Sampling>& sampling);

  /// Queues a decode step on the newest sampled token.
  void step();

  /// Waits for the oldest sampled token that has not been received.
  Token receive();

  /// Takes back a step whose token has not been received, and says whether there was one.
  bool discard();

  /// Waits until the device is idle. Throws if it has failed.
  void drain();

  /// Forgets everything after a pass has failed. Throws if the device cannot go on.
  void recover();

  /// Appends tokens in one pass of the given phase, and returns the logits at each of them.
  std::vector<float> evaluate(std::span<const Token> tokens, ops::Phase phase);

 private:
  struct Lane {
    Slot slot;
    std::unique_ptr<ops::Graph> step;
    std::uint32_t serial = 0;  // of the last pass that used it
  };

  template <class T>
  T* make_shared_memory(size_t count);
  ops::Program begin_known(std::span<const Token> tokens, ops::Phase phase);
  Lane& begin_pass(int rows, ops::Phase phase);

  const LoadedModel& loaded_;
  const models::Model& model_;
  ops::Device& device_;
  bool overlap_;
  std::vector<ops::Buffer> buffers_;
  ops::Step* device_step_;
  std::array<Lane, 2> lanes_;
  std::optional<PleReader> ple_;
  std::unique_ptr<Stager> stager_;

  std::vector<Token> tokens_;  // all that the host knows, the newest sampled one too
  int length_ = 0;
  int committed_ = 0;
  int unreceived_ = 0;
  size_t newest_ = 0;  // the lane of the last pass
  ops::Sampling sampling_;

  std::atomic<std::uint64_t> queued_ = 0;
  std::atomic<std::uint64_t> discarded_ = 0;
  std::atomic<std::uint64_t> graph_launches_ = 0;
  std::atomic<std::uint64_t> graphs_recorded_ = 0;
};

}  // namespace headway::engine
