#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "engine/job_queue.h"
#include "engine/prefiller.h"
#include "engine/sequence_pool.h"
#include "engine/stepper.h"

namespace headway::engine {

/// Decides what the device does next, and hands what it has done to the requests. One thread drives it.
class Scheduler {
 public:
  Scheduler(const LoadedModel& loaded, const Options& options, JobQueue& jobs);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  [[nodiscard]] bool is_idle() const { return streams_.empty() && flights_.empty() && prefiller_.is_idle(); }

  /// Queues a pass if it can, and otherwise waits a few milliseconds at most for one to end.
  void turn();

  /// Lets the queued steps end without their staged inputs, after `turn` has thrown.
  void abort_steps() { stepper_.abort(); }
  /// Ends every request that has begun and starts afresh. The device must be idle by then, or dead.
  void fail_all(const std::string& error);

  /// How many passes it has seen end.
  [[nodiscard]] std::uint64_t passes() const { return passes_; }
  [[nodiscard]] const Stepper& stepper() const { return stepper_; }
  [[nodiscard]] const Prefiller& prefiller() const { return prefiller_; }
  /// Safe on any thread.
  [[nodiscard]] StepCounts counts() const { return tally_.read(); }

 private:
  using Streams = std::vector<std::shared_ptr<Stream>>;

  /// A pass in the queue, with the streams that its mailbox is for.
  struct Flight {
    const Lane& lane;
    Streams riders;
    bool is_step = false;
    bool follows_step = false;  // with nothing in between
    int drafts = 0;
  };

  [[nodiscard]] bool is_parked(const Stream& stream) const { return pool_.is_parked(stream.sequence()); }
  [[nodiscard]] bool can_step(const Stream& stream) const { return stream.can_step() && !is_parked(stream); }

  void let_slots();
  void retire();
  void admit();
  bool resume_parked();
  bool extend_sequences();
  void make_room();

  bool queue_work();
  [[nodiscard]] Streams choose_riders() const;
  DraftLength::Choice choose_drafts(const Streams& riders);
  void queue_step(Streams riders, const DraftLength::Choice& choice);
  bool queue_prefill();
  void read_next_chunk();
  void queue_slice(bool yields);

  void receive();
  void land_chunk();
  void note_usage(const Flight& flight);
  void deliver(Stream& stream, const Flight& flight, int part);
  void end(Stream& stream, Ending ending, std::string error = {});
  /// Lets the device run dry, for the reason that `cause` counts.
  void drain(std::uint64_t BoundaryWaits::* cause);
  /// The same, and delivers what it has done meanwhile.
  void settle(std::uint64_t BoundaryWaits::* cause);

  const LoadedModel& loaded_;
  ops::Device& device_;
  JobQueue& jobs_;
  Tally tally_;
  SequencePool pool_;
  Prefiller prefiller_;
  Stepper stepper_;
  DraftLength draft_length_;

  Streams streams_;             // in order of arrival
  std::deque<Flight> flights_;  // in the order in which they end
  std::uint64_t steps_ = 0;
  std::uint64_t chunks_ = 0;
  std::uint64_t passes_ = 0;
  bool stepped_last_ = false;
  std::uint64_t last_step_ended_ = 0;  // on the device's clock
};

}  // namespace headway::engine
