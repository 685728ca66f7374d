#include "cpu/pool.h"

#include <hwy/cache_control.h>

#include <utility>

namespace headway::cpu {

template <class Condition>
void Pool::Bell::wait(std::chrono::microseconds spin, Condition is_met) {
  const auto deadline = std::chrono::steady_clock::now() + spin;
  while (std::chrono::steady_clock::now() < deadline) {
    if (is_met()) return;
    hwy::Pause();
  }
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.wait(lock, is_met);
  --sleepers_;
}

void Pool::Bell::ring() {
  if (sleepers_ == 0) return;
  // A sleeper holds the mutex from its last look until it sleeps.
  std::unique_lock(mutex_).unlock();
  changed_.notify_all();
}

Pool::Pool(int threads, std::chrono::microseconds spin) : spin_(spin) {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { help(); });
  } catch (...) {
    dismiss();
    throw;
  }
}

Pool::~Pool() { dismiss(); }

void Pool::dismiss() {
  dismissed_ = true;
  started_.ring();
}

void Pool::for_each(int count, const Work& work) {
  if (count == 1) {
    drivers_own_.reset();
    work(0, drivers_own_);
    return;
  }
  work_ = &work;
  count_ = count;
  unfinished_ = count;
  tickets_ = count;
  started_.ring();
  drain(drivers_own_);
  finished_.wait(spin_, [this] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Pool::help() {
  Scratch own;
  while (!dismissed_) {
    drain(own);
    started_.wait(spin_, [this] { return tickets_ > 0 || dismissed_; });
  }
}

void Pool::drain(Scratch& own) {
  int done = 0;
  for (int ticket = tickets_--; ticket > 0; ticket = tickets_--, ++done) {
    try {
      own.reset();
      (*work_)(count_ - ticket, own);
    } catch (...) {
      const std::scoped_lock lock(failure_mutex_);
      failure_ = std::current_exception();
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.ring();
}

}  // namespace headway::cpu
