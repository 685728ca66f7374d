#pragma once

#include <chrono>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <utility>

#include "engine/lane.h"
#include "engine/loaded_model.h"
#include "engine/ple_rows.h"
#include "engine/stream.h"

namespace headway::engine {

/// Computes prompts a chunk at a time. While the device has one chunk, the PLE rows of the next are read, on a thread
/// that keeps the disk from holding up decode steps. A chunk's bounds depend on nothing but its prompt.
class Prefiller {
 public:
  /// A chunk that is wholly in the queue.
  struct Queued {
    const Lane& lane;
    std::shared_ptr<Stream> completed;  // the stream whose prompt this completes, if it does
  };

  Prefiller(const LoadedModel& loaded, int ubatch);

  [[nodiscard]] bool is_idle() const { return !next_ && !current_; }
  /// Whether some layers of one of the stream's chunks are queued and others are not. They must all be, in the end.
  [[nodiscard]] bool is_midway(const Stream& stream) const { return can_queue() && current_->stream.get() == &stream; }

  [[nodiscard]] bool can_read() const { return !next_; }
  /// Starts to read the rows of the stream's next chunk.
  void read(std::shared_ptr<Stream> stream);
  /// Waits a while for those rows, and says whether they are there.
  [[nodiscard]] bool await_rows(std::chrono::milliseconds patience) const;

  /// Forgets the next chunk if it is the stream's.
  void drop(const Stream& stream);

  /// Makes the next chunk the current one if it has its rows and the device has no other. Says whether it is gone.
  bool promote();

  [[nodiscard]] bool can_queue() const { return current_ && current_->queued_layers < current_->layers; }
  /// Whether the current chunk goes through the prefill kernels.
  [[nodiscard]] bool is_long() const { return current_ && current_->batch.phase == ops::Phase::prefill; }
  /// Queues the rest of the current chunk, or just a few layers of it if it `yields` to decode steps.
  std::optional<Queued> queue(bool yields);
  /// The device has ended the chunk that was queued. Returns its stream.
  std::shared_ptr<Stream> land() { return std::exchange(current_, std::nullopt).value().stream; }

  /// Forgets both chunks, once the device is idle.
  void clear();

 private:
  struct Chunk {
    std::shared_ptr<Stream> stream;  // null once it is dropped
    Lane* lane;
    ops::Batch batch;
    std::future<void> reading;  // not valid if the model has no table
    bool completes = false;
    bool samples = false;
    int layers = 0;
    int queued_layers = 0;
  };

  [[nodiscard]] int chunk_rows(const Stream& stream) const;
  [[nodiscard]] int slice_layers(const ops::Batch& batch) const;
  void fill_lane(Chunk& chunk) const;

  const LoadedModel& loaded_;
  ops::Device& device_;
  const models::Model& model_;
  int ubatch_;
  bool copies_experts_;
  std::optional<PleReader> ple_;
  ops::Buffer device_step_;
  std::deque<Lane> lanes_;
  std::optional<Chunk> current_;
  std::optional<Chunk> next_;
};

}  // namespace headway::engine
