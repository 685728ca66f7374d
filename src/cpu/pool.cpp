#include "cpu/pool.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/portable.h"

namespace headway::cpu {

Pool::Pool(int threads, std::chrono::microseconds spin) : shares_(std::max(threads, 1)), spin_(spin) {
  try {
    for (int i = 1; i < threads; ++i) helpers_.emplace_back([this, i] { help(i); });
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

void Pool::for_each_turn(int count, const Work& work) {
  if (count == 1) {
    drivers_own_.reset();
    work({0, false, drivers_own_});
    return;
  }
  work_ = &work;
  unfinished_ = count;
  const auto edge = [&](std::int64_t thread) {
    return static_cast<int>(ceil_div<std::int64_t>(thread * count, threads()));
  };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].left.store({edge(thread), edge(thread + 1)}, std::memory_order_release);
  }
  ++loops_;
  started_.ring();
  drain(0, drivers_own_);
  finished_.wait(spin_, [this] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void Pool::help(int thread) {
  Scratch own;
  while (!dismissed_) {
    const unsigned seen = loops_;
    drain(thread, own);
    started_.wait(spin_, [&] { return loops_ != seen || dismissed_; });
  }
}

void Pool::drain(int thread, Scratch& own) {
  int done = 0;
  for (int distance = 0; distance < threads(); ++distance) {
    const bool is_own = distance == 0;
    std::atomic<Items>& left = shares_[(thread + distance) % threads()].left;
    for (Items items = left; items.begin < items.end; items = left) {
      const Items rest = is_own ? Items{items.begin + 1, items.end} : Items{items.begin, items.end - 1};
      if (!left.compare_exchange_weak(items, rest)) continue;
      take({is_own ? items.begin : rest.end, is_own && rest.begin < rest.end, own});
      ++done;
    }
  }
  if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.ring();
}

void Pool::take(const Turn& turn) {
  try {
    turn.own.reset();
    (*work_)(turn);
  } catch (...) {
    const std::scoped_lock lock(failure_mutex_);
    failure_ = std::current_exception();
  }
}

}  // namespace headway::cpu
