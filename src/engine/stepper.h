#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/graph_cache.h"
#include "engine/loaded_model.h"
#include "engine/stager.h"

namespace headway::engine {

/// Queues decode steps, each of which takes some sequences one token further.
class Stepper {
 public:
  Stepper(const LoadedModel& loaded, const Options& options, Tally& tally);

  /// The most sequences in one step.
  [[nodiscard]] int width() const { return width_; }
  /// Whether a step may be queued while the one before it is in flight.
  [[nodiscard]] bool overlaps() const { return overlap_; }
  [[nodiscard]] bool overlaps_boundaries() const { return boundary_overlap_; }
  [[nodiscard]] bool stages_inputs() const { return ple_ && overlap_; }
  /// Whether the next step would find its graph ready.
  [[nodiscard]] bool has_graph(size_t sequences) const { return graphs_[next_].has(static_cast<int>(sequences)); }

  struct Rider {
    Sequence* sequence;
    std::shared_ptr<Guidance> guidance;  // null unless its sampler is masked
  };

  /// Returns the lane whose mailbox will get the tokens. A sequence whose newest token the host does not know must have
  /// been in the step before; all earlier steps must have ended.
  const Lane& queue(std::span<const Rider> riders);

  /// Why a step did not get its staged inputs.
  [[nodiscard]] std::string why_aborted();
  /// Starts afresh after a failure, once the device is idle.
  void recover();

 private:
  [[nodiscard]] Stager::Order order_inputs(std::span<const Rider> riders) const;

  ops::Device& device_;
  int width_;
  bool overlap_;
  bool boundary_overlap_;
  std::optional<PleReader> ple_;
  ops::Buffer device_step_;
  std::deque<Lane> lanes_;
  std::deque<GraphCache> graphs_;  // for each lane
  std::unique_ptr<Stager> stager_;

  size_t next_ = 0;                  // lane
  std::vector<Sequence*> previous_;  // those of the last step
};

}  // namespace headway::engine
