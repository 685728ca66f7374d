#include "cpu/queue.h"

#include <utility>
#include <variant>

#include "cpu/stages/stages.h"

namespace headway::cpu {

Queue::Queue(int threads) : pool_(threads), driver_([this](const std::stop_token& stop) { drive(stop); }) {}

Queue::~Queue() {
  driver_.request_stop();
  flags_.abandon();
}

void Queue::push(std::shared_ptr<const ops::Program> program) {
  {
    const std::scoped_lock lock(mutex_);
    if (failure_) return;
    programs_.push_back(std::move(program));
  }
  changed_.notify_all();
}

void Queue::synchronize() {
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return programs_.empty(); });
  }
  check();
}

void Queue::check() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void Queue::drive(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !programs_.empty(); })) {
    const ops::Program& program = *programs_.front();
    lock.unlock();
    try {
      run(program, stop);
      lock.lock();
      programs_.pop_front();
    } catch (...) {
      lock.lock();
      failure_ = std::current_exception();
      programs_.clear();
      flags_.abandon();
    }
    changed_.notify_all();
  }
}

void Queue::run(const ops::Program& program, const std::stop_token& stop) {
  for (const ops::Stage& stage : program) {
    if (stop.stop_requested()) return;
    scratch_.reset();
    const Context context{stage.batch, pool_, scratch_, flags_};
    std::visit([&](const auto& op) { execute(op, context); }, stage.op);
  }
}

}  // namespace headway::cpu
