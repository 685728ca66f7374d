#include "engine/engine.h"

#include <mutex>
#include <thread>

#include "base/log.h"
#include "base/portable.h"
#include "engine/scheduler.h"
#include "tables/stall_clock.h"

namespace headway::engine {
namespace {

/// Holds a job in the queue, or on the device, for as long as it lives.
class Place final : public Ticket {
 public:
  Place(JobQueue& jobs, Request request, Listener& listener) : jobs_(jobs), job_{std::move(request), listener} {
    jobs_.add(job_);
  }
  ~Place() override { jobs_.withdraw(job_); }

 private:
  JobQueue& jobs_;
  Job job_;
};

/// Nothing tells a hung pass from a slow one, and a CPU can take seconds for each row of a large model.
std::chrono::milliseconds pass_patience(const Options& options, const ops::Device& device) {
  constexpr int kHostRows = 128;
  return options.pass_patience * (device.is_host() ? ceil_div(options.ubatch, kHostRows) : 1);
}

}  // namespace

/// The model, and the thread that serves it.
class Engine::Worker {
 public:
  Worker(const gguf::ModelFile& file, const Options& options, const Progress& progress)
      : loaded(file, options, progress),
        scheduler(loaded, options, jobs),
        setup{.device = loaded.device().name(),
              .driver = loaded.device().driver(),
              .device_memory_bytes = loaded.card_bytes_taken(),
              .paths = list_paths(options, loaded, scheduler.stepper())},
        read_patience_(options.read_patience),
        pass_patience_(pass_patience(options, loaded.device())),
        thread_([this](const std::stop_token& stop) { run(stop); }) {
    for (const Path& path : setup.paths) {
      if (!path.log_line.empty()) log::write(log::Level::info, path.log_line);
    }
  }

  std::optional<std::string> fault() const {
    if (auto stalled = stall()) return stalled;
    if (auto lasting = lasting_fault()) return lasting;
    return loaded.damage();
  }

  std::optional<std::string> stall() const {
    const tables::Table* table = loaded.table();
    if (table != nullptr && table->stalled_for() > read_patience_)
      return "a read of the PLE table hangs; check its disk";
    if (recoveries_.longest() > read_patience_) return "the device or a read of the model hangs after a failed step";
    if (passes_.longest() > pass_patience_)
      return "the device or a read of the model hangs; restart the server if it lasts";
    return std::nullopt;
  }

  const LoadedModel loaded;
  JobQueue jobs;
  Scheduler scheduler;
  const Setup setup;

 private:
  void run(const std::stop_token& stop) {
    while (!stop.stop_requested() && await_job(stop)) {
      try {
        serve_until_idle(stop);
      } catch (const std::exception& error) {
        log::error("{}", error.what());
        recover(error.what());
        if (const auto lasting = lasting_fault()) return refuse_all(*lasting, stop);
      }
    }
  }

  void serve_until_idle(const std::stop_token& stop) {
    tables::StallClock::Task work(passes_);
    do {
      const std::uint64_t before = scheduler.passes();
      scheduler.turn();
      if (scheduler.passes() != before) work.advance();
    } while (!stop.stop_requested() && !scheduler.is_idle());
  }

  bool await_job(const std::stop_token& stop) {
    experts::Cache* cache = loaded.expert_cache();
    if (cache != nullptr) cache->set_busy(false);
    const bool has_job = jobs.await_job(stop);
    if (cache != nullptr) cache->set_busy(true);
    return has_job;
  }

  /// A lasting fault is noted before any request hears of it, so that a client who then asks is told the truth.
  void recover(const std::string& error) {
    const tables::StallClock::Task recovery(recoveries_);
    try {
      scheduler.abort_steps();
      loaded.device().synchronize();
    } catch (const std::exception& failure) {
      give_up(fmt::format("the device failed: {}; restart the server", failure.what()));
    }
    try {
      scheduler.fail_all(error);
      if (const auto damage = loaded.damage()) give_up(*damage);
      // Last, since this waits for any experts that are still being read.
      if (experts::Cache* cache = loaded.expert_cache(); cache != nullptr && !lasting_fault()) cache->clear();
    } catch (const std::exception& failure) {
      give_up(fmt::format("cannot go on after an error: {}; restart the server", failure.what()));
    }
  }

  void refuse_all(const std::string& error, const std::stop_token& stop) {
    log::error("refusing all requests: {}", error);
    do {
      while (jobs.take([](const Request& /*request*/) { return true; }) != nullptr) {
      }
      jobs.fail_running(error);
    } while (await_job(stop));
  }

  void give_up(std::string cause) {
    const std::lock_guard lock(mutex_);
    if (!lasting_fault_) lasting_fault_ = std::move(cause);
  }

  std::optional<std::string> lasting_fault() const {
    const std::lock_guard lock(mutex_);
    return lasting_fault_;
  }

  const std::chrono::milliseconds read_patience_;
  const std::chrono::milliseconds pass_patience_;
  tables::StallClock passes_;
  tables::StallClock recoveries_;
  mutable std::mutex mutex_;
  std::optional<std::string> lasting_fault_;
  std::jthread thread_;
};

Engine::Engine(const gguf::ModelFile& file, const Options& options, const Progress& progress)
    : worker_(std::make_unique<Worker>(file, options, progress)) {}

Engine::~Engine() = default;

std::unique_ptr<Ticket> Engine::submit(Request request, Listener& listener) {
  if (request.prompt.empty()) fail<InvalidRequest>("the prompt is empty");
  if (std::ssize(request.prompt) >= context()) throw PromptTooLong(request.prompt.size(), context());
  if (request.max_tokens.value_or(0) < 0) fail<InvalidRequest>("the token limit is negative");
  if (const int count = request.likeliest.value_or(0); count < 0 || count > ops::kMaxLikeliest) {
    fail<InvalidRequest>("probabilities are given for 0 to {} tokens, not {}", ops::kMaxLikeliest, count);
  }
  if (request.sampling.penalties.window < 0) fail<InvalidRequest>("the window of the penalties is negative");
  const auto check = [size = vocabulary()](Token token) {
    if (token < 0 || token >= size)
      fail<InvalidRequest>("token {} is outside the vocabulary of {} tokens", token, size);
  };
  for (const Token token : request.prompt) check(token);
  for (const ops::Scored& bias : request.biases) check(bias.token);
  return std::make_unique<Place>(worker_->jobs, std::move(request), listener);
}

int Engine::context() const { return worker_->loaded.limits().context; }
int Engine::sequences() const { return worker_->loaded.limits().sequences; }
int Engine::trained_context() const { return worker_->loaded.trained_context(); }
int Engine::vocabulary() const { return worker_->loaded.model().vocabulary; }
int Engine::width() const { return worker_->loaded.model().residual.width; }
std::optional<std::string> Engine::fault() const { return worker_->fault(); }
std::optional<std::string> Engine::stall() const { return worker_->stall(); }
const Setup& Engine::setup() const { return worker_->setup; }

Activity Engine::activity() const {
  Activity activity = worker_->jobs.activity();
  activity.steps = worker_->scheduler.counts();
  if (const tables::Table* table = worker_->loaded.table()) {
    activity.ple_rows_read = table->rows_read();
    activity.ple_read_time = table->read_time();
  }
  if (const experts::Cache* cache = worker_->loaded.expert_cache())
    activity.cpu_expert_bytes = cache->host_multiplied_bytes();
  return activity;
}

}  // namespace headway::engine
