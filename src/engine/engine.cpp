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

void log_paths(const Options& options, const tables::Table* table, const Sequence& sequence) {
  if (table != nullptr) {
    log::info("PLE table: {} MiB, {}", table->rows() * table->row_bytes() >> 20,
              table->is_lazy() ? "lazy (rows are read from the file as they are needed)" : "resident");
  }
  const bool prefetches = table != nullptr && table->prefetches();
  if (prefetches) {
    log::info("PLE prefetch enabled");
  } else if (options.ple_prefetch) {
    log::info("PLE prefetch has nothing to do: {}",
              table == nullptr ? "the model has no PLE table" : "the table is not lazy");
  } else if (table != nullptr && table->is_lazy()) {
    log::info("PLE prefetch is off; --ple-prefetch makes a cold table several times faster");
  }
  log::info("decode overlap {}", sequence.overlaps() ? "enabled" : "is off; --decode-overlap turns it on");
  if (sequence.stages_inputs()) log::info("Flash Next staged inputs enabled");
  if (sequence.stages_inputs() && prefetches) log::info("staged PLE prefetch enabled");
}

}  // namespace

class Engine::Scheduler {
 public:
  Scheduler(const gguf::ModelFile& file, const Options& options, const Progress& progress)
      : loaded(file, options, progress),
        sequence_(loaded, options.decode_overlap),
        ubatch_(options.ubatch),
        thread_([this](const std::stop_token& stop) { run(stop); }) {
    log_paths(options, loaded.table(), sequence_);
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
    job.listener.on_end(outcome);
    const std::lock_guard lock(mutex_);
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
  int ubatch_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Job*> waiting_;
  Job* running_ = nullptr;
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

}  // namespace headway::engine
