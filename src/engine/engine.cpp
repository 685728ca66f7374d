#include "engine/engine.h"

#include <mutex>
#include <thread>

#include "base/log.h"
#include "engine/scheduler.h"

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
        thread_([this](const std::stop_token& stop) { run(stop); }) {
    for (const Path& path : setup.paths) {
      if (!path.log_line.empty()) log::write(log::Level::info, path.log_line);
    }
  }

  std::optional<std::string> fault() {
    const std::lock_guard lock(mutex_);
    return fault_;
  }

  const LoadedModel loaded;
  JobQueue jobs;
  Scheduler scheduler;
  const Setup setup;

 private:
  void run(const std::stop_token& stop) {
    while (!stop.stop_requested() && (!scheduler.is_idle() || await_job(stop))) {
      if (const auto broken = fault()) {
        refuse_waiting(*broken);
        continue;
      }
      try {
        scheduler.turn();
      } catch (const std::exception& error) {
        log::error("{}", error.what());
        check_device();
        scheduler.fail_all(error.what());
      }
    }
  }

  bool await_job(const std::stop_token& stop) {
    experts::Cache* cache = loaded.expert_cache();
    if (cache != nullptr) cache->set_busy(false);
    const bool has_job = jobs.await_job(stop);
    if (cache != nullptr) cache->set_busy(true);
    return has_job;
  }

  void check_device() {
    try {
      loaded.device().synchronize();
      if (experts::Cache* cache = loaded.expert_cache()) cache->clear();
    } catch (const std::exception& error) {
      const std::lock_guard lock(mutex_);
      fault_ = error.what();
    }
  }

  void refuse_waiting(const std::string& error) {
    while (const Job* job = jobs.take([](const Request& /*request*/) { return true; })) {
      jobs.finish(*job, {.ending = Ending::failed, .error = error});
    }
  }

  std::mutex mutex_;
  std::optional<std::string> fault_;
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
