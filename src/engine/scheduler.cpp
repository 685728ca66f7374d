#include "engine/scheduler.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace headway::engine {
namespace {

/// The longest that a new request or a cancel goes unnoticed.
constexpr std::chrono::milliseconds kGlance{5};

}  // namespace

Scheduler::Scheduler(const LoadedModel& loaded, const Options& options, JobQueue& jobs)
    : loaded_(loaded),
      device_(loaded.device()),
      jobs_(jobs),
      pool_(loaded, options, [this] { drain(&BoundaryWaits::shared_storage); }),
      prefiller_(loaded, options.ubatch),
      stepper_(loaded, options, tally_),
      draft_length_(stepper_.drafting()) {}

Scheduler::~Scheduler() {
  try {
    device_.synchronize();
  } catch (const std::exception& error) {
    log::write(log::Level::debug, error.what());
  }
}

void Scheduler::turn() {
  let_slots();                                  // to the draft head, or to the model while nothing is drafted
  retire();                                     // ended and cancelled requests give back their sequences
  if (!extend_sequences()) return make_room();  // a full unified cache sends a request to RAM
  if (resume_parked()) admit();                 // those in RAM go before new ones
  if (queue_work()) return;                     // a decode step, a slice of a prompt, or both
  if (flights_.empty()) {
    std::ignore = prefiller_.await_rows(kGlance);
  } else {
    receive();  // the oldest pass's tokens go to their requests
  }
}

void Scheduler::let_slots() {
  const experts::Cache* cache = loaded_.expert_cache();
  const experts::Tenant tenant = draft_length_.wants_slots() ? experts::Tenant::head : experts::Tenant::model;
  if (cache == nullptr || !cache->layout().has_overlap() || cache->tenant() == tenant) return;
  settle(&BoundaryWaits::shared_storage);
  stepper_.let_to(tenant);
  stepped_last_ = false;  // the pause is no part of the next step's cost
}

void Scheduler::retire() {
  for (const auto& stream : streams_) {
    if (!stream->has_ended() && stream->job().cancelled) end(*stream, Ending::cancelled);
  }
  const auto is_done = [&](const auto& stream) { return stream->has_ended() && !prefiller_.is_midway(*stream); };
  for (const auto& stream : streams_ | std::views::filter(is_done)) pool_.give_back(stream->sequence());
  std::erase_if(streams_, is_done);
}

void Scheduler::admit() {
  while (Job* job = jobs_.take([&](const Request& request) { return pool_.can_take(request.prompt.size()); })) {
    Sequence& sequence = pool_.take(job->request);
    const auto stream = std::make_shared<Stream>(*job, sequence, loaded_.limits().context, loaded_.model());
    streams_.push_back(stream);
    stream->acceptance = draft_length_.prior();
    if (!job->request.host_chain) continue;
    if (pool_.host_logits(sequence) == nullptr) {
      settle(&BoundaryWaits::growth);
      pool_.allocate_host_logits(sequence);
    }
    stream->host_logits = pool_.host_logits(sequence);
  }
}

/// Returns whether no one is left parked.
bool Scheduler::resume_parked() {
  for (const auto& stream : streams_) {
    Sequence& sequence = stream->sequence();
    if (!pool_.is_parked(sequence)) continue;
    if (!pool_.can_resume(sequence)) return false;
    settle(&BoundaryWaits::shared_storage);
    pool_.resume(sequence);
  }
  return true;
}

/// Returns whether every stream has a page for its next step.
bool Scheduler::extend_sequences() {
  return std::ranges::all_of(
      streams_, [&](const auto& stream) { return !can_step(*stream) || pool_.extend(stream->sequence()); });
}

/// Ends what is under way, a pass at a time, since that may free pages. Then the youngest stream gives up its own.
void Scheduler::make_room() {
  if (prefiller_.can_queue()) return queue_slice(/*yields=*/false);
  if (!flights_.empty()) return receive();
  const Stream& youngest =
      **std::ranges::find_if(streams_ | std::views::reverse, [&](const auto& stream) { return !is_parked(*stream); });
  log::info("the unified cache is full; a request of {} tokens waits in RAM", youngest.sequence().tokens().size());
  prefiller_.drop(youngest);
  settle(&BoundaryWaits::shared_storage);
  pool_.park(youngest.sequence());
}

/// While streams are decoding, their steps and slices of a prompt take turns.
bool Scheduler::queue_work() {
  const auto steps_in_flight = std::ranges::count_if(flights_, &Flight::is_step);
  if (steps_in_flight > (stepper_.overlaps() ? 1 : 0)) return false;
  Streams riders = choose_riders();
  if (riders.empty()) return steps_in_flight == 0 && queue_prefill();

  // Building a graph takes a while. No token that is due waits for that, unless boundary overlap hides it.
  const bool first_token_is_due =
      std::ranges::any_of(flights_, [](const Flight& flight) { return !flight.is_step && !flight.riders.empty(); });
  const bool may_build = stepper_.overlaps_boundaries() ? !first_token_is_due : flights_.empty();
  const DraftLength::Choice choice = choose_drafts(riders);
  if (!may_build && !stepper_.has_graph(riders.size(), choice.drafts)) return false;
  queue_step(std::move(riders), choice);
  queue_prefill();
  return true;
}

/// If a step has no room for all, those who have waited longest go.
Scheduler::Streams Scheduler::choose_riders() const {
  Streams riders;
  std::ranges::copy_if(streams_, std::back_inserter(riders), [&](const auto& stream) { return can_step(*stream); });
  std::ranges::stable_sort(riders, {}, &Stream::last_step);
  riders.resize(std::min<size_t>(riders.size(), stepper_.width()));
  return riders;
}

/// All riders get equally many, and none if there are no pages for them.
DraftLength::Choice Scheduler::choose_drafts(const Streams& riders) {
  int room = stepper_.draft_room(riders.size());
  std::vector<const Acceptance*> acceptances;
  for (const auto& stream : riders) {
    room = std::min(room, stream->draft_room());
    acceptances.push_back(&stream->acceptance);
  }
  const DraftLength::Choice choice = draft_length_.choose(acceptances, room, loaded_.is_head_cramped());
  const auto has_pages = [&](const auto& stream) { return pool_.extend(stream->sequence(), 1 + choice.drafts); };
  return std::ranges::all_of(riders, has_pages) ? choice : DraftLength::Choice{};
}

void Scheduler::queue_step(Streams riders, const DraftLength::Choice& choice) {
  std::vector<Stepper::Rider> parts;
  for (const auto& stream : riders)
    parts.push_back({&stream->sequence(), stream->guidance(), stream->generated_tokens()});
  const Lane& lane = stepper_.queue(parts, choice.drafts);
  draft_length_.commit(choice);
  ++steps_;
  for (const auto& stream : riders) {
    stream->add_step(choice.drafts);
    stream->last_step = steps_;
  }
  flights_.push_back({lane, std::move(riders), true, std::exchange(stepped_last_, true), choice.drafts});
  tally_.update([](StepCounts& counts) { ++counts.queued; });
}

bool Scheduler::queue_prefill() {
  read_next_chunk();
  const bool promoted = prefiller_.promote();
  read_next_chunk();
  if (!prefiller_.can_queue()) return promoted;
  queue_slice(std::ranges::any_of(streams_, &Stream::is_decoding));
  return true;
}

/// Chunks go in turn to the oldest prompt and to the one with the least left, so neither long nor short ones starve.
void Scheduler::read_next_chunk() {
  auto unfinished = streams_ | std::views::filter([&](const auto& stream) {
                      return stream->prompt_left() > 0 && !is_parked(*stream);
                    });
  if (!prefiller_.can_read() || unfinished.empty()) return;
  prefiller_.read(chunks_++ % 2 == 0 ? unfinished.front() : std::ranges::min(unfinished, {}, &Stream::prompt_left));
}

void Scheduler::queue_slice(bool yields) {
  // A long chunk borrows slots of the expert cache, which the host may still be filling for earlier steps.
  experts::Cache* cache = loaded_.expert_cache();
  if (cache != nullptr && cache->shares_misses() && prefiller_.is_long()) {
    if (!flights_.empty()) settle(&BoundaryWaits::shared_storage);
    cache->drain();
  }
  stepped_last_ = false;
  if (auto queued = prefiller_.queue(yields)) {
    flights_.push_back({queued->lane, queued->completed ? Streams{queued->completed} : Streams{}});
  }
}

void Scheduler::receive() {
  const Lane& lane = flights_.front().lane;
  const ops::Mailbox& mailbox = *lane.slot().mailbox;
  const ops::Wait wait = device_.await(mailbox.flag, lane.serial(), kGlance);
  if (wait != ops::Wait::raised) device_.check();  // a device that fails may abort every wait
  if (wait == ops::Wait::timed_out) return;
  if (const auto damage = loaded_.damage()) fail("{}", *damage);
  if (wait == ops::Wait::aborted) fail("{}", stepper_.why_aborted());

  const Flight flight = std::move(flights_.front());
  flights_.pop_front();
  ++passes_;
  flight.is_step ? note_usage(flight) : land_chunk();
  for (int part = 0; part < std::ssize(flight.riders); ++part) {
    if (!flight.riders[part]->has_ended()) deliver(*flight.riders[part], flight, part);
  }
}

void Scheduler::land_chunk() {
  const std::shared_ptr<Stream> stream = prefiller_.land();
  if (stream->prompt_left() > 0) pool_.note_chunk(stream->sequence(), stream->is_at_mark());
}

void Scheduler::note_usage(const Flight& flight) {
  const ops::Mailbox& mailbox = *flight.lane.slot().mailbox;
  const std::uint64_t gap = mailbox.usage.began - std::exchange(last_step_ended_, mailbox.ended);
  const std::uint64_t time = mailbox.ended - mailbox.usage.began + (flight.follows_step ? gap : 0);
  StepCosts::Step cost{flight.riders.size(), flight.drafts, std::chrono::nanoseconds(time),
                       mailbox.usage.expert_misses};
  for (int part = 0; part < std::ssize(flight.riders); ++part) {
    const ops::Verified verified = Run(mailbox, part, flight.drafts).verified;
    cost.rejected += flight.drafts - verified.accepted;
    cost.dropped += flight.drafts - verified.drafted;
  }
  if (const experts::Cache* cache = loaded_.expert_cache()) {
    cost.is_cramped = loaded_.is_head_cramped();
    cost.lendable = cache->layout().overlap_share();
  }
  for (const ops::Mailbox& pass : std::span(flight.lane.slot().drafts, flight.drafts)) {
    cost.passes = std::chrono::nanoseconds(pass.ended - mailbox.usage.began);
    if (cost.is_cramped) cost.misses -= pass.usage.expert_misses;  // their time is taken out with the pass's
  }
  draft_length_.note_cost(cost);
  tally_.update([&](StepCounts& counts) {
    counts.experts += mailbox.usage.experts;
    counts.expert_misses += mailbox.usage.expert_misses;
    if (!flight.follows_step) return;
    ++counts.timed;
    counts.between_steps += std::chrono::nanoseconds(gap);
    counts.waiting_for_rows += std::chrono::nanoseconds(mailbox.usage.waited);
  });
}

void Scheduler::deliver(Stream& stream, const Flight& flight, int part) {
  const ops::Mailbox& mailbox = *flight.lane.slot().mailbox;
  const Run run(mailbox, part, flight.drafts);
  draft_length_.note_run(stream.acceptance, flight.drafts, run.verified.accepted);
  if (stream.host_logits != nullptr && stream.wants_tokens())
    tally_.update([](StepCounts& counts) { ++counts.host_sampled; });
  std::optional<Ending> ending;
  try {
    ending = stream.deliver(mailbox, run, flight.drafts);
  } catch (const std::exception& error) {
    log::error("{}", error.what());
    return end(stream, Ending::failed, error.what());
  }
  if (ending) end(stream, *ending);
}

void Scheduler::end(Stream& stream, Ending ending, std::string error) {
  const Job& job = stream.job();
  prefiller_.drop(stream);
  const Outcome outcome = stream.end(ending, std::move(error));
  tally_.update([&](StepCounts& counts) { counts.discarded += outcome.discarded_steps; });
  jobs_.finish(job, outcome);
}

void Scheduler::settle(std::uint64_t BoundaryWaits::* cause) {
  while (!flights_.empty()) receive();
  drain(cause);
}

void Scheduler::drain(std::uint64_t BoundaryWaits::* cause) {
  device_.synchronize();
  tally_.update([&](StepCounts& counts) { ++(counts.boundary_waits.*cause); });
}

void Scheduler::fail_all(const std::string& error) {
  for (const auto& stream : std::exchange(streams_, {})) {
    if (!stream->has_ended()) end(*stream, Ending::failed, error);
  }
  jobs_.fail_running(error);  // one that failed on its way in has no stream
  flights_.clear();
  // Only now, since these wait for any rows that are still being read.
  stepper_.recover();
  prefiller_.clear();
  pool_.clear();
}

}  // namespace headway::engine
