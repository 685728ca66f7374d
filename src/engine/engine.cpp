#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/log.h"
#include "engine/generation.h"

namespace headway::engine {
namespace {

Setup describe(const Options& options, const LoadedModel& loaded, const Sequence& sequence) {
  return {.device = loaded.device().name(),
          .driver = loaded.device().driver(),
          .device_memory_bytes = loaded.card_bytes_taken(),
          .paths = list_paths(options, loaded, sequence)};
}

void add(const Outcome& outcome, RequestTotals& totals) {
  // A prompt that was cut short has no time, so its tokens would inflate the rate.
  if (outcome.prompt_time.count() > 0) totals.computed_tokens += outcome.computed_tokens;
  totals.generated_tokens += outcome.generated_tokens;
  totals.prompt_time += outcome.prompt_time;
  totals.generation_time += outcome.generation_time;
}

}  // namespace

class Engine::Scheduler {
 public:
  Scheduler(const gguf::ModelFile& file, const Options& options, const Progress& progress)
      : loaded(file, options, progress),
        sequence_(loaded, options.decode_overlap),
        setup_(describe(options, loaded, sequence_)),
        ubatch_(options.ubatch),
        thread_([this](const std::stop_token& stop) { run(stop); }) {
    for (const Path& path : setup_.paths) {
      if (!path.log_line.empty()) log::write(log::Level::info, path.log_line);
    }
  }

  /// Holds a job in the queue, or on the device, for as long as it lives.
  class Place final : public Ticket {
   public:
    Place(Scheduler& scheduler, Request request, Listener& listener)
        : scheduler_(scheduler), job_{std::move(request), listener} {
      scheduler_.enqueue(job_);
    }
    ~Place() override { scheduler_.withdraw(job_); }

   private:
    Scheduler& scheduler_;
    Job job_;
  };

  std::optional<std::string> fault() {
    const std::lock_guard lock(mutex_);
    return fault_;
  }

  [[nodiscard]] const Setup& setup() const { return setup_; }

  Activity activity() {
    Activity activity{.steps = sequence_.counts()};
    if (const tables::Table* table = loaded.table()) {
      activity.ple_rows_read = table->rows_read();
      activity.ple_read_time = table->read_time();
    }
    const std::lock_guard lock(mutex_);
    activity.running_requests = running_ == nullptr ? 0 : 1;
    activity.waiting_requests = waiting_.size();
    activity.requests = totals_;
    return activity;
  }

  const LoadedModel loaded;

 private:
  void enqueue(Job& job) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back(&job);
    changed_.notify_all();
  }

  void withdraw(Job& job) {
    job.cancelled = true;
    std::unique_lock lock(mutex_);
    if (std::erase(waiting_, &job) != 0) {
      lock.unlock();
      job.listener.on_end({.ending = Ending::cancelled});
      return;
    }
    changed_.wait(lock, [&] { return running_ != &job; });
  }

  void run(const std::stop_token& stop) {
    while (Job* job = take_job(stop)) {
      Outcome outcome;
      if (const auto error = attempt([&] { generate(sequence_, *job, ubatch_, outcome); })) {
        outcome.ending = Ending::failed;
        outcome.error = *error;
      }
      finish(*job, outcome);
      // Only now, so that the answer does not wait for a discarded step.
      attempt([&] { sequence_.drain(); });
    }
  }

  Job* take_job(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return !waiting_.empty(); })) return nullptr;
    running_ = waiting_.front();
    waiting_.pop_front();
    return running_;
  }

  void finish(const Job& job, const Outcome& outcome) {
    std::unique_lock lock(mutex_);
    add(outcome, totals_);
    lock.unlock();
    job.listener.on_end(outcome);
    lock.lock();
    running_ = nullptr;
    changed_.notify_all();
  }

  /// Does `work` on the device and returns why it failed, if it did. The sequence then starts afresh.
  template <class Work>
  std::optional<std::string> attempt(const Work& work) {
    if (auto broken = fault()) return broken;
    try {
      work();
      return std::nullopt;
    } catch (const std::exception& error) {
      log::error("{}", error.what());
      recover();
      return error.what();
    }
  }

  void recover() {
    try {
      sequence_.recover();
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      fault_ = error.what();
    }
  }

  Sequence sequence_;
  Setup setup_;
  int ubatch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job*> waiting_;
  Job* running_ = nullptr;
  RequestTotals totals_;
  std::optional<std::string> fault_;
  std::jthread thread_;
};

Engine::Engine(const gguf::ModelFile& file, const Options& options, const Progress& progress)
    : scheduler_(std::make_unique<Scheduler>(file, options, progress)) {}

Engine::~Engine() = default;

std::unique_ptr<Ticket> Engine::submit(Request request, Listener& listener) {
  if (request.prompt.empty()) fail<InvalidRequest>("the prompt is empty");
  if (std::ssize(request.prompt) >= context()) throw PromptTooLong(request.prompt.size(), context());
  if (request.max_tokens.value_or(0) < 0) fail<InvalidRequest>("the token limit is negative");
  for (const Token token : request.prompt) {
    if (token < 0 || token >= vocabulary()) {
      fail<InvalidRequest>("token {} is outside the vocabulary of {} tokens", token, vocabulary());
    }
  }
  return std::make_unique<Scheduler::Place>(*scheduler_, std::move(request), listener);
}

int Engine::context() const { return scheduler_->loaded.limits().context; }
int Engine::trained_context() const { return scheduler_->loaded.trained_context(); }
int Engine::vocabulary() const { return scheduler_->loaded.model().vocabulary; }
int Engine::width() const { return scheduler_->loaded.model().residual.width; }
std::optional<std::string> Engine::fault() const { return scheduler_->fault(); }
const Setup& Engine::setup() const { return scheduler_->setup(); }
Activity Engine::activity() const { return scheduler_->activity(); }

}  // namespace headway::engine
