#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/graph_cache.h"
#include "engine/loaded_model.h"
#include "engine/stager.h"

namespace headway::engine {

/// Queues decode steps, each of which takes some sequences one token further, and through the drafts that it accepts.
class Stepper {
 public:
  Stepper(const LoadedModel& loaded, const Options& options, Tally& tally);

  /// The most sequences in one step.
  [[nodiscard]] int width() const { return width_; }
  /// Whether a step may be queued while the one before it is in flight.
  [[nodiscard]] bool overlaps() const { return overlap_; }
  [[nodiscard]] bool overlaps_boundaries() const { return boundary_overlap_; }
  [[nodiscard]] bool stages_inputs() const { return ple_ && uses_worker(); }
  [[nodiscard]] const Drafting& drafting() const { return drafting_; }
  /// The most drafts that a step may have for each of so many sequences.
  [[nodiscard]] int draft_room(size_t sequences) const { return rows_ / static_cast<int>(sequences) - 1; }
  /// Whether a step may find that its graph must be updated.
  [[nodiscard]] bool graphs_change() const;
  /// Whether the next step would find its graph ready.
  [[nodiscard]] bool has_graph(size_t sequences, int drafts) const {
    return graphs_[next_].at(kind_for(drafts)).has(static_cast<int>(sequences));
  }

  struct Rider {
    Sequence* sequence;
    std::shared_ptr<Guidance> guidance;  // null unless its sampler is masked
    int generated = 0;                   // tokens that the host knows
  };

  /// Returns the lane whose mailbox will get the tokens. A sequence whose newest token the host does not know must have
  /// been in the step before; all earlier steps must have ended.
  const Lane& queue(std::span<const Rider> riders, int drafts);

  /// With the device idle, gives the draft head's memory to one side.
  void let_to(experts::Tenant tenant);

  /// Why a step did not get its staged inputs.
  [[nodiscard]] std::string why_aborted();
  /// Ends the queued steps' waits for those.
  void abort();
  /// Starts afresh after a failure, once the device is idle.
  void recover();

 private:
  struct Kind {
    int drafts = 0;
    bool is_cramped = false;  // the head, in a step with drafts; the others' graphs are updated to follow it

    auto operator<=>(const Kind&) const = default;
  };

  [[nodiscard]] Kind kind_for(int drafts) const { return {drafts, drafts > 0 && loaded_.is_head_cramped()}; }
  /// Drafts are known only once their step runs, whatever the overlap.
  [[nodiscard]] bool uses_worker() const { return overlap_ || drafting_.is_on; }
  [[nodiscard]] Stager::Order order_inputs(std::span<const Rider> riders, int drafts) const;

  const LoadedModel& loaded_;
  ops::Device& device_;
  Drafting drafting_;
  int rows_;  // the most in one step
  int width_;
  bool overlap_;
  bool boundary_overlap_;
  std::optional<PleReader> ple_;
  ops::Buffer device_steps_;
  std::deque<Lane> lanes_;
  std::array<std::map<Kind, GraphCache>, 2> graphs_;  // for each lane
  std::unique_ptr<Stager> stager_;

  size_t next_ = 0;                  // lane
  std::vector<Sequence*> previous_;  // those of the last step
  int previous_drafts_ = 0;
};

}  // namespace headway::engine
